"""A predictor's graph as a SavedModel with three signatures."""

from pathlib import Path
from typing import Any

import tensorflow as tf

from keras_mvn.errors import InputError
from keras_mvn.export.labels import write_labels
from keras_mvn.export.requests import TEXT, write_warm_up
from keras_mvn.inference.predictor import GraphPredictor
from keras_mvn.layers.common import Tensor


def write_saved_model(export: Path, predictor: GraphPredictor, labels: list[str], top_k: int) -> None:
    if predictor.num_classes != len(labels):
        raise InputError(f"The model has {predictor.num_classes} outputs, but `labels` has {len(labels)} names.")
    signatures = _signatures(predictor, labels, min(top_k, len(labels)))
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    try:
        tf.saved_model.save(_state_read_by(predictor), str(export), signatures, options)
        write_labels(export, labels)
        write_warm_up(export)
    except tf.errors.ResourceExhaustedError as error:
        raise InputError(f"Cannot write {export}: the disk is full. Free some space, or set TMPDIR.") from error


def _state_read_by(predictor: GraphPredictor) -> tf.Module:
    """Saving the model itself would add its optimiser, its training-only weights and the tables that were folded."""
    captured = {id(tensor) for tensor in predictor.traced.captured_inputs}
    state = tf.Module()
    state.weights = list(predictor.traced.variables)
    state.lookup_tables = [
        part
        for part in tf.train.TrackableView(predictor.model).descendants()
        if isinstance(part, tf.saved_model.experimental.TrackableResource) and id(part.resource_handle) in captured
    ]
    return state


def _signatures(predictor: GraphPredictor, labels: list[str], top_k: int) -> dict[str, Any]:
    """They share one copy of the graph. Every output starts with the batch axis, as server-side batching needs."""

    def serving_default(texts: Tensor) -> dict[str, Tensor]:
        probabilities = predictor.traced(texts)[0]
        label = tf.gather(labels, tf.argmax(probabilities, axis=1))
        return {"label": label, "confidence": tf.reduce_max(probabilities, axis=1), "probabilities": probabilities}

    def best(texts: Tensor) -> dict[str, Tensor]:
        scores, places = tf.math.top_k(predictor.traced(texts)[0], top_k)
        return {"labels": tf.gather(labels, places), "scores": scores}

    def classify(examples: Tensor) -> dict[str, Tensor]:
        texts = tf.io.parse_example(examples, {TEXT: tf.io.FixedLenFeature([], tf.string)})[TEXT]
        return {"classes": tf.tile([labels], [tf.size(texts), 1]), "scores": predictor.traced(texts)[0]}

    def trace(function: Any, input_name: str) -> Any:
        return tf.function(function, autograph=False).get_concrete_function(
            tf.TensorSpec([None], tf.string, input_name)
        )

    return {
        "serving_default": trace(serving_default, TEXT),
        "top_k": trace(best, TEXT),
        "classify": trace(classify, "inputs"),  # The Classify API fixes this name and those of the outputs.
    }
