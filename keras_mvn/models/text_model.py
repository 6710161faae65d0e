"""The whole classifier as one Keras model, from raw strings to probabilities."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from keras_mvn.config import Effort
from keras_mvn.layers.common import Tensor, register
from keras_mvn.layers.ngram_branch import NgramBranch
from keras_mvn.models.boilerplate import Boilerplate, BoilerplateSettings
from keras_mvn.models.encoder_stage import EncoderStage
from keras_mvn.models.familiarity import (
    EVIDENCE,
    KNOWN_TOKENS,
    NEVER_UNKNOWN,
    UNKNOWN_FROM,
    UNKNOWN_WITHOUT_KNOWN_WORDS,
    UnknownScore,
    evidence,
    lowered,
)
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
        guard: Tells which of a text's tokens the training texts had.
        offset: Added to the logits: one number, or one for each class.
        thresholds: For a `multi_label` network, the probability from which each label applies.
        at_least_one: For a `multi_label` network, whether a text below all thresholds gets its likeliest label.
        encoder: The second stage.
        effort: Which texts that stage answers by default: none (`fast`), the unsure ones (`auto`) or all (`full`).
        unknown: How the fast stage tells unknown texts, whose confidence it lowers. By default they are those in
            which any `guard` finds no known word.
        boilerplate: If given, greetings, footers and quoted replies are dropped before either stage. It needs `ngrams`.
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
        unknown: UnknownScore | None = None,
        boilerplate: BoilerplateSettings | None = None,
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
        self.unknown = unknown or (NEVER_UNKNOWN if guard is None else UNKNOWN_WITHOUT_KNOWN_WORDS)
        self.boilerplate = Boilerplate(tokenizer, ngrams.keys, boilerplate) if boilerplate and ngrams else None
        texts = keras.Input((), dtype="string", name="text")
        super().__init__(inputs=texts, outputs=self.probabilities(texts, effort), name=name)

    def probabilities(self, texts: Tensor, effort: Effort) -> Tensor:
        """The answers at any effort, computed the plain way."""
        texts = texts if self.boilerplate is None else self.boilerplate(texts)
        ids = self.tokenizer(texts)
        fast = self.fast_outputs(self.network.logits(ids), ids)
        if self.encoder is None or effort == "fast":
            return fast["probabilities"]
        full = self.encoder_outputs(fast["logits"], fast["familiarity"], self.encoder.tokenizer(texts))["probabilities"]
        return (
            full if effort == "full" else ops.where(ops.expand_dims(fast["passed_on"], 1), full, fast["probabilities"])
        )

    def fast_logits(self, network_logits: Tensor, ids: Tensor, ngram_logits: Tensor | None = None) -> Tensor:
        """A caller that has a quicker form of the n-gram branch passes its result as `ngram_logits`."""
        logits = self.network_weight * ops.cast(network_logits, "float32") + self.offset
        if self.ngrams is None:
            return logits
        return logits + (self.ngrams(ids) if ngram_logits is None else ngram_logits)

    def fast_outputs(
        self, network_logits: Tensor, ids: Tensor, ngram_logits: Tensor | None = None
    ) -> dict[str, Tensor]:
        """The fast stage's `probabilities` and `unknown` score.

        With an encoder stage, also the `logits` and `familiarity` that it takes, and whether the gate has `passed_on`
        each text.
        """
        logits = self.fast_logits(network_logits, ids, ngram_logits)
        signals = {KNOWN_TOKENS: ops.ones_like(logits[:, 0])} if self.guard is None else self.guard(ids)
        outputs = self._answer(logits, signals, self.unknown)
        if self.encoder is None:
            return outputs
        is_unsure = ops.less(gate_confidence(outputs["probabilities"], self.network.multi_label), self.encoder.gate)
        passed_on = ops.logical_or(is_unsure, ops.greater_equal(outputs["unknown"], UNKNOWN_FROM))
        return {**outputs, "logits": logits, "familiarity": signals[KNOWN_TOKENS], "passed_on": passed_on}

    def encoder_outputs(
        self, fast_logits: Tensor, fast_familiarity: Tensor, ids: Tensor, rows: Tensor | None = None
    ) -> dict[str, Tensor]:
        """The `probabilities` and `unknown` score of both stages together.

        `ids` come from the encoder's tokeniser, and `rows` from its transformer, for a caller that has run it already.
        """
        assert self.encoder is not None
        outputs = self.encoder(ids, fast_logits, rows)
        return self._answer(outputs["logits"], {**outputs, KNOWN_TOKENS: fast_familiarity}, self.encoder.unknown)

    def _answer(self, logits: Tensor, signals: dict[str, Tensor], score: UnknownScore) -> dict[str, Tensor]:
        multi_label = self.network.multi_label
        unknown = score({**signals, EVIDENCE: evidence(logits, multi_label)})
        probabilities = ops.sigmoid(logits) if multi_label else ops.softmax(lowered(logits, unknown))
        return {"probabilities": probabilities, "unknown": unknown}

    def choose(self, probabilities: Tensor) -> Tensor:
        """Which labels apply, for a `multi_label` network."""
        return choose_labels(probabilities, self.thresholds, self.at_least_one)

    def digest(self) -> str:
        """Differs between any two models that answer differently at full effort, and survives saving."""
        limits = length_limits(self.tokenizer, self.network)
        parts = [self.tokenizer.get_vocabulary(), limits, self.network_weight, self.offset.tolist(), self.unknown]
        parts += [self.boilerplate.settings] if self.boilerplate else []
        weights = list(self.weights)
        if stage := self.encoder:
            parts += [
                stage.tokenizer.max_tokens,
                stage.fast_weight,
                stage.encoder_weight,
                stage.offset.tolist(),
                stage.unknown,
            ]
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
            "unknown": asdict(self.unknown),
            "boilerplate": self.boilerplate and asdict(self.boilerplate.settings),
            "name": self.name,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> TextModel:
        unknown = UnknownScore(**config["unknown"]) if "unknown" in config else None  # Format 1 has none.
        boilerplate = BoilerplateSettings(**config["boilerplate"]) if config.get("boilerplate") else None
        return cls(**keras.saving.deserialize_keras_object(config) | {"unknown": unknown, "boilerplate": boilerplate})
