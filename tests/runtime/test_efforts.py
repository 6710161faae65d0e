"""A model with an encoder stage, through the classifier, the commands and both exports."""

import json
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from keras_mvn import InputError, TextClassifier, storage
from keras_mvn.runtime import Abstention, Signatures, load, streaming
from keras_mvn.trained import Trained
from tests.export.small_models import RANDOM_TEXTS, two_stage_model
from tests.test_cli import invoke, rows_of

THRESHOLDS = {"fast": 0.9, "auto": 0.7, "full": 0.5}


@pytest.fixture(scope="module")
def model(trained, tmp_path_factory):
    folder, scores = tmp_path_factory.mktemp("two_stages"), trained.report_.at()
    efforts = {
        effort: replace(scores, precision_curve=[(least, 54, 54)], rows=54) for effort, least in THRESHOLDS.items()
    }
    report = replace(trained.report_, efforts=efforts, effort="auto")
    TextClassifier().adopt(Trained(two_stage_model(folder), np.array(list("abc")), report)).save(folder / "m.keras")
    (folder / "texts.csv").write_text("\n".join(["text,label", *(f"{text},a" for text in RANDOM_TEXTS)]))
    return folder / "m.keras"


@pytest.mark.parametrize(("effort", "stages"), [("fast", {"fast"}), (None, {"fast", "encoder"}), ("full", {"encoder"})])
def test_each_command_follows_the_effort(model, effort, stages):
    classifier, options = TextClassifier.load(model), ["--effort", effort] if effort else []
    details = classifier.predict_details(RANDOM_TEXTS, effort=effort)
    assert set(details["stage"]) == stages
    rows = rows_of(invoke("predict", model, model.with_name("texts.csv"), *options))
    np.testing.assert_allclose([float(row["confidence"]) for row in rows], details["confidence"], atol=1e-6)
    scores = json.loads(invoke("evaluate", model, model.with_name("texts.csv"), "--json", "--precision", 0.9, *options))
    assert scores["accuracy"] == np.mean(details["prediction"] == "a")
    assert scores["answered"]["threshold"] == THRESHOLDS[effort or "auto"]
    explanations = json.loads(invoke("explain", model, *RANDOM_TEXTS[:9], "--json", *options))
    assert [each["stage"] for each in explanations] == details["stage"][:9].tolist()


def test_the_effort_setting_is_the_default_of_each_call(model):
    classifier = TextClassifier.load(model).set_params(effort="full")
    assert set(classifier.predict_details(RANDOM_TEXTS)["stage"]) == {"encoder"}
    with pytest.raises(InputError, match="must be one of fast, auto, full, got 'high'"):
        classifier.predict(["film"], effort="high")


def test_a_long_job_shows_progress_and_names_the_quick_way_once(model, monkeypatch):
    lines = []
    monkeypatch.setattr(streaming.logger, "info", lambda _, line: lines.append(line))
    for name, value in {"FIRST_PROGRESS": 0, "PROGRESS_INTERVAL": 0, "SLOW_TEXTS_AT_ONCE": 20}.items():
        monkeypatch.setattr(streaming, name, value)
    TextClassifier.load(model).predict(RANDOM_TEXTS, effort="full")
    assert [(line.split()[1], "--effort fast" in line) for line in lines] == [
        ("20", True),
        ("40", False),
        ("60", False),
    ]


def test_a_gpu_runs_the_encoder_only_where_it_reads_every_text(model, monkeypatch):
    monkeypatch.setattr(storage, "has_gpu", lambda: True)
    opened = storage.open_model(model)
    engines = [opened.predictor_for(effort).engine for effort in ("fast", "auto", "full")]
    assert engines == ["onnxruntime", "onnxruntime", "tensorflow"]


@pytest.mark.slow
def test_one_saved_model_holds_the_gate(model, tmp_path):
    version = TextClassifier.load(model).export(tmp_path, min_confidence=0.6)
    answers = tf.saved_model.load(str(version)).signatures["serving_default"](text=tf.constant(RANDOM_TEXTS))
    expected = TextClassifier.load(model).keras_model(tf.constant(RANDOM_TEXTS)).numpy()
    np.testing.assert_allclose(answers["probabilities"], expected, atol=1e-5)
    assert answers["abstained"].numpy().tolist() == [b"unsure" * bool(p < 0.6) for p in expected.max(axis=1)]
    own = Signatures(storage.open_model(model).predictor, abstention=Abstention(0.6))
    assert answers.keys() == own.outputs["serving_default"].keys()


@pytest.mark.parametrize("effort", ["fast", "full"])
def test_an_onnx_folder_keeps_its_effort(model, effort, tmp_path):
    classifier = TextClassifier.load(model)
    folder = classifier.export(tmp_path / "onnx", format="onnx", effort=effort)
    assert any(folder.glob("encoder*")) == (effort == "full")
    scores = load(folder).classify(RANDOM_TEXTS)["scores"]
    np.testing.assert_array_equal(scores, classifier.predict_proba(RANDOM_TEXTS, effort=effort))
