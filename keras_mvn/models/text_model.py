"""The whole classifier as one Keras model, from raw strings to probabilities."""

import hashlib
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from keras_mvn.config import Effort
from keras_mvn.layers.common import Tensor, register
from keras_mvn.layers.ngram_branch import NgramBranch
from keras_mvn.models.encoder_stage import EncoderStage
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
    likeliest = tf.equal(tf.argmax(probabilities, axis=1)[:, None], np.arange(probabilities.shape[1]))
    return chosen | (likeliest & ~tf.reduce_any(chosen, axis=1, keepdims=True))


def gate_confidence(probabilities: Tensor, multi_label: bool) -> Tensor:
    """How sure the fast stage is of each text. With several labels a text, the least certain label decides."""
    if multi_label:
        return ops.min(ops.maximum(probabilities, 1 - probabilities), axis=1)
    return ops.max(probabilities, axis=1)


@register
class TextModel(keras.Model):
    """Maps `(batch,)` strings to `(batch, classes)` probabilities.

    The fast stage's logits are `network_weight * network + ngrams + offset`. Those weights both blend the branches and
    calibrate the result. An `encoder` stage may then revise them. Called as a Keras model, this runs that stage on
    every text and keeps the answers that `effort` asks for. `TextClassifier` and the exports skip the other texts.

    Args:
        tokenizer: Turns the strings into the ids that `network` and `ngrams` read.
        network: Any network of `keras_mvn.models`.
        ngrams: A linear classifier over tokens and token pairs.
        network_weight: What the network's logits are multiplied by.
        guard: Lowers the confidence in texts that share no word with the training texts.
        offset: Added to the logits: one number, or one for each class.
        thresholds: For a `multi_label` network, the probability from which each label applies.
        at_least_one: For a `multi_label` network, whether a text below all thresholds gets its likeliest label.
        encoder: The second stage.
        effort: Which texts that stage answers by default: none (`fast`), the unsure ones (`auto`) or all (`full`).
    """

    def __init__(
        self,
        tokenizer: BaseTokenizer,
        network: Network,
        ngrams: NgramBranch | None = None,
        network_weight: float = 1.0,
        guard: FamiliarityGuard | None = None,
        offset: float | Sequence[float] = 0.0,
        thresholds: float | Sequence[float] = 0.5,
        at_least_one: bool = False,
        encoder: EncoderStage | None = None,
        effort: Effort = "fast",
        name: str = "text_model",
    ) -> None:
        self.tokenizer = tokenizer
        self.network = network
        self.ngrams = ngrams
        self.network_weight = network_weight
        self.guard = guard
        self.offset = np.asarray(offset, np.float32)
        self.thresholds = np.asarray(thresholds, np.float32)
        self.at_least_one = at_least_one
        self.encoder = encoder
        self.effort = effort
        texts = keras.Input((), dtype="string", name="text")
        super().__init__(inputs=texts, outputs=self.probabilities(texts, effort), name=name)

    def probabilities(self, texts: Tensor, effort: Effort) -> Tensor:
        """The answers at any effort, computed the plain way."""
        ids = self.tokenizer(texts)
        logits = self.fast_logits(self.network.logits(ids), ids)
        fast = self.to_probabilities(logits)
        if self.encoder is None or effort == "fast":
            return fast
        full = self.to_probabilities(self.encoder(texts, logits))
        return full if effort == "full" else ops.where(ops.expand_dims(self.passes_on(fast), 1), full, fast)

    def fast_logits(self, network_logits: Tensor, ids: Tensor, ngram_logits: Tensor | None = None) -> Tensor:
        """The fast stage's logits. A caller that has a quicker form of the n-gram branch passes its result."""
        logits = self.network_weight * ops.cast(network_logits, "float32") + self.offset
        if self.ngrams is not None:
            logits += self.ngrams(ids) if ngram_logits is None else ngram_logits
        return logits if self.guard is None else self.guard(logits, ids)

    def to_probabilities(self, logits: Tensor) -> Tensor:
        return ops.sigmoid(logits) if self.network.multi_label else ops.softmax(logits)

    def blend(self, network_logits: Tensor, ids: Tensor) -> Tensor:
        """The fast stage's probabilities."""
        return self.to_probabilities(self.fast_logits(network_logits, ids))

    def passes_on(self, fast_probabilities: Tensor) -> Tensor:
        """The gate: whether each text reaches the encoder stage at the effort `auto`."""
        assert self.encoder is not None
        return ops.less(gate_confidence(fast_probabilities, self.network.multi_label), self.encoder.gate)

    def choose(self, probabilities: Tensor) -> Tensor:
        """Which labels apply, for a `multi_label` network."""
        return choose_labels(probabilities, self.thresholds, self.at_least_one)

    def digest(self) -> str:
        """Differs between any two models that answer differently at full effort, and survives saving."""
        limits = length_limits(self.tokenizer, self.network)
        parts = [self.tokenizer.get_vocabulary(), limits, self.network_weight, self.offset.tolist(), self.guard is None]
        weights = list(self.weights)
        if stage := self.encoder:
            parts += [stage.tokenizer.max_tokens, stage.fast_weight, stage.encoder_weight, stage.offset.tolist()]
            weights += stage.weights
        digest = hashlib.sha256(repr(parts).encode())
        for weight in weights:
            digest.update(weight.numpy().tobytes())
        return digest.hexdigest()

    def get_config(self) -> dict[str, Any]:
        layers = {name: getattr(self, name) for name in ("tokenizer", "network", "ngrams", "guard", "encoder")}
        return {
            **keras.saving.serialize_keras_object(layers),
            "network_weight": self.network_weight,
            "offset": self.offset.tolist(),
            "thresholds": self.thresholds.tolist(),
            "at_least_one": self.at_least_one,
            "effort": self.effort,
            "name": self.name,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "TextModel":
        return cls(**keras.saving.deserialize_keras_object(config))
