import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_mvn import InputError
from keras_mvn.export import export_model
from keras_mvn.export.graph import assembled
from keras_mvn.export.graph.grouping import STATIC_GROUPS
from tests.export.small_models import NAMES, assembled_model, text_model
from tests.models.small_networks import small_network


@pytest.mark.slow
def test_a_trained_model_exports_without_its_optimiser_and_with_labels_as_strings(tmp_path):
    model, texts = assembled_model(), tf.constant(["great film", "dull"])
    model.compile("adam", "sparse_categorical_crossentropy", run_eagerly=True)
    model.train_on_batch(texts, np.array([0, 1]))
    version = export_model(model, np.array([7, 10, 3]), tmp_path / "odd [name]*")
    loaded = tf.saved_model.load(str(version.rename(tmp_path / "plain")))
    answers = loaded.signatures["top_k"](text=texts)
    assert answers["labels"].numpy().tolist() == np.array([b"7", b"10", b"3"])[np.argsort(-model(texts))].tolist()
    assert sum(weight.numpy().size for weight in loaded.weights) == model.count_params()


def test_a_huge_text_does_not_pad_its_whole_batch():
    sizes = []
    note_size = keras.layers.Lambda(
        lambda ids: tf.ensure_shape(tf.numpy_function(lambda a: sizes.append(a.size) or a, [ids], tf.int32), ids.shape),
        output_shape=lambda shape: shape,
    )
    assembled.graph_for(assembled_model(on_ids=note_size)).probabilities([b"film"] * 2000 + [b"plot " * 2_000_000])
    assert STATIC_GROUPS.tokens / 2 < max(sizes) <= STATIC_GROUPS.tokens


@pytest.mark.parametrize("masked", [True, False])
def test_a_model_that_reads_padding_gets_a_warning(masked, monkeypatch):
    warnings = []
    monkeypatch.setattr(assembled.logger, "warning", warnings.append)
    assembled.graph_for(assembled_model(masked))
    assert len(warnings) == (not masked)


@pytest.mark.parametrize(
    "make_model, labels, options, message",
    [
        (lambda: small_network("cnn"), NAMES, {}, r"TextModel\(tokenizer, network\)"),
        (lambda: "model.keras", NAMES, {}, "must be a Keras model"),
        (lambda: assembled_model(activation=None), NAMES, {}, "End it with a softmax"),
        (lambda: text_model("mvn"), ["a", "b"], {}, "3 outputs, but `labels` has 2"),
        (lambda: None, [1, "1", 2], {}, "'1' more than once"),
        (lambda: None, "abc", {}, "must be a list"),
        (lambda: None, {"a", "b"}, {}, "must be a list"),
        (lambda: None, NAMES, {"top_k": 0}, "at least 1"),
    ],
)
def test_bad_input_is_refused(make_model, labels, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        export_model(make_model(), labels, tmp_path / "versions", **options)
    assert not list(tmp_path.iterdir())
