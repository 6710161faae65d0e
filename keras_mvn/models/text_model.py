"""The whole classifier as one Keras model, from raw strings to probabilities."""

import hashlib
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_mvn.layers.common import Tensor, register
from keras_mvn.layers.ngram_branch import NgramBranch
from keras_mvn.models.familiarity_guard import FamiliarityGuard
from keras_mvn.models.network import Network
from keras_mvn.text import BaseTokenizer


def length_limits(tokenizer: BaseTokenizer, network: Network) -> str:
    """The settings that can cut a text short, for messages."""
    sentences = f" or max_sentences={network.settings.max_sentences}" if network.reads_sentences else ""
    return f"max_tokens={tokenizer.max_tokens}{sentences}"


def choose_labels(probabilities: Tensor, thresholds: Any, at_least_one: bool) -> Tensor:
    """Whether each label applies to each text."""
    chosen = tf.greater_equal(probabilities, tf.cast(thresholds, tf.float32))
    if not at_least_one:
        return chosen
    likeliest = tf.one_hot(tf.argmax(probabilities, axis=1), tf.shape(probabilities)[1], True, False)
    return chosen | (likeliest & ~tf.reduce_any(chosen, axis=1, keepdims=True))


@register
class TextModel(keras.Model):
    """Maps `(batch,)` strings to the softmax of `network_weight * network + ngrams`.

    `network_weight`, with the scale of the n-gram branch's own weights, blends the two and calibrates the result.

    Args:
        guard: Takes the confidence out of texts that share nothing with the training texts.
        offset, thresholds, at_least_one: For a `multi_label` network, whose probabilities are sigmoids: what is added
            to the log-odds, the probability from which each label applies, and whether every text gets a label.
    """

    def __init__(
        self,
        tokenizer: BaseTokenizer,
        network: Network,
        ngrams: NgramBranch | None = None,
        network_weight: float = 1.0,
        guard: FamiliarityGuard | None = None,
        offset: float = 0.0,
        thresholds: float | Sequence[float] = 0.5,
        at_least_one: bool = False,
        name: str = "text_model",
    ) -> None:
        self.tokenizer = tokenizer
        self.network = network
        self.ngrams = ngrams
        self.network_weight = network_weight
        self.guard = guard
        self.offset = offset
        self.thresholds = np.asarray(thresholds, np.float32)
        self.at_least_one = at_least_one
        texts = keras.Input((), dtype="string", name="text")
        ids = tokenizer(texts)
        super().__init__(inputs=texts, outputs=self.blend(network.logits(ids), ids), name=name)

    def blend(self, network_logits: Tensor, ids: Tensor) -> Tensor:
        logits = self.network_weight * keras.ops.cast(network_logits, "float32")
        if self.ngrams is not None:
            logits += self.ngrams(ids)
        if self.network.multi_label:
            return keras.ops.sigmoid(logits + self.offset)
        return keras.ops.softmax(logits if self.guard is None else self.guard(logits, ids))

    def choose(self, probabilities: Tensor) -> Tensor:
        """Which labels apply, for a `multi_label` network."""
        return choose_labels(probabilities, self.thresholds, self.at_least_one)

    def digest(self) -> str:
        """Differs between any two models that answer differently, and survives saving."""
        limits = length_limits(self.tokenizer, self.network)
        parts = self.tokenizer.get_vocabulary(), limits, self.network_weight, self.offset, self.guard is None
        digest = hashlib.sha256(repr(parts).encode())
        for weight in self.weights:
            digest.update(weight.numpy().tobytes())
        return digest.hexdigest()

    def get_config(self) -> dict[str, Any]:
        parts = {"tokenizer": self.tokenizer, "network": self.network, "ngrams": self.ngrams, "guard": self.guard}
        return {
            **keras.saving.serialize_keras_object(parts),
            "network_weight": self.network_weight,
            "offset": self.offset,
            "thresholds": self.thresholds.tolist(),
            "at_least_one": self.at_least_one,
            "name": self.name,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "TextModel":
        return cls(**keras.saving.deserialize_keras_object(config))
