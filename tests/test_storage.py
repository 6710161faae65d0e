import errno
import json
import sys
import tempfile
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest

from keras_mvn import InputError, TextClassifier, storage
from keras_mvn.export.onnx_model import SMALLEST_EXTERNAL_BYTES
from keras_mvn.models import NETWORKS

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize("version", range(1, storage.FORMAT_VERSION + 1))
@pytest.mark.parametrize("model", NETWORKS)
def test_files_of_every_format_still_predict_the_same(model, version):
    folder = FIXTURES / f"format_{version}"
    expected, loaded = (
        json.loads((folder / "expected.json").read_text()),
        TextClassifier.load(folder / f"{model}.keras"),
    )
    assert loaded.classes_.tolist() == expected["labels"]
    np.testing.assert_allclose(loaded.predict_proba(expected["texts"]), expected[model], atol=1e-5)


@pytest.mark.parametrize("kind", ["encoder_bert", "encoder_roberta", "student", "several_labels"])
def test_format_1_encoders_students_and_taggers_still_predict_the_same(kind):
    expected = json.loads((FIXTURES / "format_1/expected_kinds.json").read_text())
    loaded, texts = TextClassifier.load(FIXTURES / f"format_1/{kind}.keras"), expected["texts"]
    assert loaded.classes_.tolist() == expected[kind]["labels"]
    np.testing.assert_allclose(loaded.predict_proba(texts), expected[kind]["probabilities"], atol=1e-5)
    filled = [row for row, text in enumerate(texts) if text]
    assert loaded.predict(texts)[filled].tolist() == [expected[kind]["predictions"][row] for row in filled]


@pytest.mark.parametrize("kind", ["two_stages", "fine_tuned", "student", "several_labels", "many_classes"])
def test_format_2_stages_students_and_taggers_still_predict_the_same(kind):
    every_kind = json.loads((FIXTURES / "format_2/expected_kinds.json").read_text())
    loaded, texts, expected = (
        TextClassifier.load(FIXTURES / f"format_2/{kind}.keras"),
        every_kind["texts"],
        every_kind[kind],
    )
    assert loaded.classes_.tolist() == expected["labels"]
    np.testing.assert_allclose(loaded.predict_proba(texts, effort="fast"), expected["fast_probabilities"], atol=1e-5)
    # An int8 encoder rounds differently on other processors, and Keras computes it in float32.
    np.testing.assert_allclose(loaded.predict_proba(texts), expected["probabilities"], atol=0.02)
    np.testing.assert_allclose(
        loaded.keras_model(np.array(texts[:1], object)), expected["probabilities"][:1], atol=0.02
    )


@pytest.mark.parametrize(
    ("kind", "tolerance"), [("amvn", 1e-5), ("student", 1e-5), ("encoder_bert", 0.02), ("encoder_roberta", 0.02)]
)
def test_a_format_1_model_that_is_saved_again_runs_on_onnxruntime(kind, tolerance, tmp_path):
    old, texts = TextClassifier.load(FIXTURES / f"format_1/{kind}.keras"), ["Charged TWICE, 555 010 0200", "late", ""]
    old.save(tmp_path / "m.keras")
    new = storage.open_model(tmp_path / "m.keras")
    assert (new.predictor.engine, new.description.format_version) == ("onnxruntime", storage.FORMAT_VERSION)
    expected = old.keras_model(np.array(texts, object))
    np.testing.assert_allclose(new.predictor.predict(texts).probabilities, expected, atol=tolerance)


def test_large_weights_are_stored_once(model_file, trained):
    table = trained.keras_model.ngrams.table.numpy()
    assert table.astype("float16").nbytes > SMALLEST_EXTERNAL_BYTES
    with zipfile.ZipFile(model_file) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert sum(content.count(table.astype(dtype).tobytes()) for dtype in ("float16", "float32")) == 1


def test_a_model_that_fails_to_convert_is_still_saved(trained, tmp_path, monkeypatch):
    warnings = []
    monkeypatch.setattr("keras_mvn.export.onnx_model.FLOAT_TOLERANCE", -1)
    monkeypatch.setattr(storage.logger, "warning", lambda message, error: warnings.append(message % error))
    trained.save(tmp_path / "m.keras")
    assert storage.open_model(tmp_path / "m.keras").file.runtime_files() is None
    assert "through TensorFlow" in warnings[0]


def test_a_missing_extra_is_not_called_damage(monkeypatch):
    monkeypatch.setitem(sys.modules, "keras_hub", None)
    with pytest.raises(InputError, match="^An encoder with byte pairs, such as RoBERTa, needs the `encoder` extra"):
        TextClassifier.load(FIXTURES / "format_1/encoder_roberta.keras").predict(["late"])


def test_a_model_opens_without_a_temporary_folder(model_file, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(tempfile, "mkdtemp", full)
    assert TextClassifier.load(model_file).keras_model.network.num_classes == 6


def test_keras_itself_opens_the_file_which_holds_no_optimiser(model_file, trained):
    model = keras.saving.load_model(model_file, safe_mode=True)
    np.testing.assert_allclose(model(np.array(["late"], object)), trained.predict_proba(["late"]), atol=1e-5)
    assert b"optimizer/" not in model_file.read_bytes()
    assert not model.network.compiled


def test_settings_columns_and_report_come_back(model_file, trained):
    loaded = TextClassifier.load(model_file)
    assert (loaded.get_params(), loaded.text_columns_, loaded.report_) == (
        trained.get_params(),
        ("text",),
        trained.report_,
    )


def test_a_newer_file_is_refused(model_file, tmp_path):
    with zipfile.ZipFile(tmp_path / "new.keras", "w") as archive:
        archive.writestr(storage.MEMBER, json.dumps({"format_version": storage.FORMAT_VERSION + 1}))
    with pytest.raises(InputError, match="newer keras-mvn"):
        TextClassifier.load(tmp_path / "new.keras")


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda data: data[:-200], lambda data: data[:60_000] + b"damage" + data[60_006:]]
)
def test_a_damaged_file_is_refused(damage, model_file, tmp_path):
    (tmp_path / "bad.keras").write_bytes(damage(model_file.read_bytes()))
    with pytest.raises(InputError, match="is damaged"):
        TextClassifier.load(tmp_path / "bad.keras")


@pytest.mark.parametrize(
    ("failure", "raised"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "full"), InputError)]
)
def test_a_failed_save_leaves_the_old_model_and_nothing_else(failure, raised, trained, tmp_path, monkeypatch):
    def fail(*_):
        raise failure

    (tmp_path / "model.keras").write_bytes(b"old")
    monkeypatch.setattr(zipfile.ZipFile, "writestr", fail)
    with pytest.raises(raised):
        trained.save(tmp_path / "model.keras")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
