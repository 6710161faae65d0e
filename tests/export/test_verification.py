"""The self-check has to fail when the export is wrong."""

import copy
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_text as tf_text

from keras_mvn import InputError
from keras_mvn.export import export_model, saved_model
from keras_mvn.export.ops import unservable_ops
from keras_mvn.export.verification import compare, fresh_process
from tests.export.small_models import NAMES, assembled_model, text_model


def test_an_export_with_one_wrong_table_row_never_appears(tmp_path, monkeypatch):
    model, write = text_model("mvn"), saved_model.write_saved_model

    def write_wrongly(*arguments):
        right = model.ngrams.table.numpy()
        model.ngrams.table.value[-1, 0].assign(right[-1, 0] + 0.01)  # One token pair's weight for one class.
        write(*arguments)
        model.ngrams.table.assign(right)

    monkeypatch.setattr(saved_model, "write_saved_model", write_wrongly)
    with pytest.raises(InputError, match="`probabilities` is off by"):
        export_model(model, NAMES, tmp_path / "versions")
    assert not list(tmp_path.iterdir())


def test_an_export_that_does_not_load_is_caught(exported, tmp_path):
    broken = shutil.copytree(exported, tmp_path / "1")
    next(broken.glob("variables/*.data-*")).write_bytes(b"")
    with pytest.raises(InputError, match="a fresh process could not run it"), fresh_process(broken, [b"text"]) as run:
        run()


def test_a_layer_that_calls_python_is_refused(tmp_path):
    calls_python = keras.layers.Lambda(
        lambda ids: tf.ensure_shape(tf.numpy_function(np.abs, [ids], tf.int32), ids.shape), output_shape=lambda s: s
    )
    with pytest.raises(InputError, match="cannot run PyFunc"):
        export_model(assembled_model(on_ids=calls_python), NAMES, tmp_path)
    assert not list(tmp_path.iterdir())


def test_xla_is_refused(tmp_path):
    module = tf.Module()
    module.double = tf.function(lambda x: 2 * x, [tf.TensorSpec([])], jit_compile=True, autograph=False)
    tf.saved_model.save(module, str(tmp_path))
    assert unservable_ops(tmp_path) == ["XlaLaunch"]


def test_an_op_that_the_server_lacks_is_named(exported, tmp_path):
    graph = (exported / "saved_model.pb").read_bytes()
    (tmp_path / "saved_model.pb").write_bytes(graph.replace(b"NormalizeUTF8", b"NormalizeUTF9"))
    assert unservable_ops(tmp_path) == ["NormalizeUTF9"]


@pytest.mark.parametrize(
    "function, refused",
    [
        (tf_text.case_fold_utf8, ["CaseFoldUTF8"]),
        (tf_text.normalize_utf8, ["NormalizeUTF8"]),
        (lambda texts: tf.strings.unicode_transcode(texts, "Shift_JIS", "UTF-8"), ["UnicodeTranscode"]),
        (lambda texts: tf_text.normalize_utf8(tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8"), "NFD"), []),
    ],
)
def test_ops_that_need_icu_data_are_refused(function, refused, tmp_path):
    module = tf.Module()
    module.run = tf.function(lambda texts: function(texts), [tf.TensorSpec([None], tf.string)], autograph=False)
    tf.saved_model.save(module, str(tmp_path))
    assert unservable_ops(tmp_path) == refused


EXPECTED = np.array([[0.25, 0.75]])
RIGHT = {
    "serving_default": {"label": ["b"], "confidence": [0.75], "probabilities": [[0.25, 0.75]]},
    "top_k": {"labels": [["b", "a"]], "scores": [[0.75, 0.25]]},
    "classify": {"classes": [["a", "b"]], "scores": [[0.25, 0.75]]},
}


@pytest.mark.parametrize(
    "signature, output, wrong",
    [
        ("serving_default", "label", ["a"]),
        ("serving_default", "confidence", 0.75),
        ("serving_default", "probabilities", [[0.25002, 0.74998]]),
        ("serving_default", "probabilities", [[np.nan, 0.75]]),
        ("top_k", "labels", [["a", "b"]]),
        ("top_k", "scores", [[0.25, 0.75]]),
        ("classify", "classes", [["b", "a"]]),
        ("classify", "scores", [[0.75, 0.25]]),
    ],
)
def test_every_output_is_compared(signature, output, wrong):
    answers = copy.deepcopy(RIGHT)
    for outputs in answers.values():
        outputs.update({name: np.array(values, object) for name, values in outputs.items()})
    compare(answers, EXPECTED, ["a", "b"])
    answers[signature][output] = np.array(wrong, object)
    with pytest.raises(InputError, match="failed its check"):
        compare(answers, EXPECTED, ["a", "b"])
