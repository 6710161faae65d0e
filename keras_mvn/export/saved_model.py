"""A model's graph as a SavedModel with four signatures."""

from pathlib import Path
from typing import Any

import tensorflow as tf

from keras_mvn.errors import InputError
from keras_mvn.export.graph.serving_graph import ServingGraph
from keras_mvn.export.graph.word_scores import score_words
from keras_mvn.export.labels import write_labels
from keras_mvn.export.requests import TEXT, write_warm_up
from keras_mvn.layers.common import Tensor
from keras_mvn.runtime.decisions import UNKNOWN, UNSURE, Abstention


def write_saved_model(
    export: Path, graph: ServingGraph, labels: list[str], top_k: int, abstention: Abstention | None = None
) -> None:
    signatures = _signatures(graph, labels, min(top_k, len(labels)), abstention)
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    try:
        tf.saved_model.save(_state_read_by(graph), str(export), signatures, options)
        write_labels(export, labels)
        write_warm_up(export)
    except tf.errors.ResourceExhaustedError as error:
        raise InputError(f"Cannot write {export}: the disk is full. Free some space, or set TMPDIR.") from error


def _state_read_by(graph: ServingGraph) -> tf.Module:
    """Saving the model itself would add its optimiser, its training-only weights and the tables that were folded."""
    captured = {id(tensor) for tensor in graph.traced.captured_inputs}
    state = tf.Module()
    state.weights = list(graph.traced.variables)
    state.lookup_tables = [
        part
        for part in tf.train.TrackableView(graph.model).descendants()
        if isinstance(part, tf.saved_model.experimental.TrackableResource) and id(part.resource_handle) in captured
    ]
    return state


def _signatures(graph: ServingGraph, labels: list[str], top_k: int, abstention: Abstention | None) -> dict[str, Any]:
    """They share one copy of the graph. Every output starts with the batch axis, as server-side batching needs."""

    def serving_default(texts: Tensor) -> dict[str, Tensor]:
        answers, rule = graph.answer(texts), abstention or Abstention()
        probabilities, confidence = answers.probabilities, tf.reduce_max(answers.probabilities, axis=1)
        label, unsure = tf.gather(labels, tf.argmax(probabilities, axis=1)), rule.is_unsure(confidence)
        outputs = {"label": label, "confidence": confidence, "probabilities": probabilities}
        if graph.multi_label:
            chosen = graph.model.choose(probabilities)
            kept = rule.kept(chosen, probabilities, answers.unknown)
            outputs["labels"] = label_sets(probabilities, tf.cast(kept, tf.int32))
            unsure = tf.reduce_any(chosen, axis=1) & ~tf.reduce_any(kept, axis=1)
        if abstention:
            reasons = tf.where(rule.is_unknown(answers.unknown), UNKNOWN, tf.where(unsure, UNSURE, ""))
            outputs |= {"abstained": reasons, "label": tf.where(tf.equal(reasons, ""), label, "")}
        return outputs

    def label_sets(probabilities: Tensor, chosen: Tensor) -> Tensor:
        most = tf.maximum(tf.reduce_max(tf.reduce_sum(chosen, axis=1)), 1)
        scores, places = tf.math.top_k(tf.where(chosen > 0, probabilities, -1.0), most)
        return tf.where(scores < 0, "", tf.gather(labels, places))

    def explain(texts: Tensor) -> dict[str, Tensor]:
        found = score_words(graph, texts, tf.constant(-1))
        shape = tf.stack([tf.size(texts), tf.maximum(tf.reduce_max(found.counts), 1)])
        words, scores = (
            tf.RaggedTensor.from_row_lengths(values, found.counts, validate=False).to_tensor(shape=shape)
            for values in (found.words, found.scores)
        )
        verdict = {"label": tf.gather(labels, found.labels), "confidence": found.probabilities}
        return {**verdict, "baseline": found.baselines, "words": words, "scores": scores}

    def best(texts: Tensor) -> dict[str, Tensor]:
        scores, places = tf.math.top_k(graph.answer(texts).probabilities, top_k)
        return {"labels": tf.gather(labels, places), "scores": scores}

    def classify(examples: Tensor) -> dict[str, Tensor]:
        texts = tf.io.parse_example(examples, {TEXT: tf.io.FixedLenFeature([], tf.string)})[TEXT]
        return {"classes": tf.tile([labels], [tf.size(texts), 1]), "scores": graph.answer(texts).probabilities}

    def trace(function: Any, input_name: str) -> Any:
        return tf.function(function, autograph=False).get_concrete_function(
            tf.TensorSpec([None], tf.string, input_name)
        )

    return {
        "serving_default": trace(serving_default, TEXT),
        "top_k": trace(best, TEXT),
        "explain": trace(explain, TEXT),
        "classify": trace(classify, "inputs"),  # The Classify API fixes this name and those of the outputs.
    }
