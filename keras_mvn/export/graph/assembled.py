"""The graph of a Keras model that a user put together from the tokeniser and other layers."""

import logging

import keras
import numpy as np
import tensorflow as tf

from keras_mvn.errors import InputError
from keras_mvn.export.graph.grouping import map_by_bytes
from keras_mvn.export.graph.int8 import Int8Tables
from keras_mvn.export.graph.parts import layers_of
from keras_mvn.export.graph.serving_graph import Answers, ServingGraph, TextModelGraph
from keras_mvn.layers.common import Tensor
from keras_mvn.models.text_model import TextModel
from keras_mvn.runtime import Effort
from keras_mvn.text import BaseTokenizer

logger = logging.getLogger(__name__)

SHORT_TEXT, LONG_TEXT = "a text", "a longer text. " * 10


class AssembledGraph(ServingGraph):
    """Runs the model as it is, on texts of similar size."""

    def __init__(self, model: keras.Model, int8: bool = False) -> None:
        tokenizers = layers_of(model, BaseTokenizer) if isinstance(model, keras.Model) else []
        if not tokenizers:
            raise InputError(
                f"`model` must be a Keras model that reads strings through a `keras_mvn.text.Tokenizer`, and this "
                f"{type(model).__name__} is not. For a network over token ids, pass `TextModel(tokenizer, network)`."
            )
        self.tokenizer = max(tokenizers, key=lambda tokenizer: tokenizer.max_tokens)
        num_classes = _count_classes(model)
        int8_tables = Int8Tables(model) if int8 else Int8Tables()
        if int8 and not int8_tables.tables:
            raise InputError("`int8` shrinks `TokenEmbedding` and `NgramBranch` layers, and this model has neither.")
        super().__init__(model, num_classes, int8_tables)

    def build(self, texts: Tensor, efforts: Tensor) -> Answers:
        specs, never = [tf.TensorSpec([None, self.num_classes])], tf.zeros_like(texts, tf.bool)
        (probabilities,) = map_by_bytes(self._classify, texts, self.tokenizer.max_tokens, specs)
        return Answers(probabilities, unknown=tf.zeros(tf.shape(texts)), cut=never, passed_on=never)

    def _classify(self, texts: Tensor) -> list[Tensor]:
        return [tf.cast(self.model(texts, training=False), tf.float32)]


def graph_for(model: keras.Model, int8: bool = False, effort: Effort | None = None) -> ServingGraph:
    """The graph of a `TextModel`, or of any other Keras model from strings to probabilities."""
    return TextModelGraph(model, int8, effort) if isinstance(model, TextModel) else AssembledGraph(model, int8)


def _count_classes(model: keras.Model) -> int:
    """Also checks that the model turns strings into probabilities."""
    try:
        outputs = model(tf.constant([SHORT_TEXT, LONG_TEXT, ""]), training=False)
    except (ValueError, TypeError, tf.errors.OpError) as error:
        raise InputError("`model` must take one input, a `(batch,)` tensor of strings, and failed on one.") from error
    if not tf.is_tensor(outputs) or outputs.shape.rank != 2:
        raise InputError("`model` must have one output, of shape `(batch, classes)`.")
    probabilities = tf.cast(outputs, tf.float32).numpy()
    if not np.isfinite(probabilities).all():
        raise InputError("`model` gives NaN or infinity. Check that its pooling allows for an empty text.")
    if probabilities.min() < 0 or probabilities.max() > 1:
        raise InputError("`model` must give probabilities, between 0 and 1. End it with a softmax.")
    alone = tf.cast(model(tf.constant([SHORT_TEXT]), training=False), tf.float32)
    if not np.allclose(alone[0], probabilities[0], atol=1e-4):
        logger.warning("The model reads padding, so a text's answer depends on its batch. Mask the steps with id 0.")
    return probabilities.shape[1]
