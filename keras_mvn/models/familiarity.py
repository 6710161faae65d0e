"""How unlike the training texts a text is: signals of familiarity, and the unknown score that combines them."""

from dataclasses import dataclass
from typing import Any

import keras
from keras import ops

from keras_mvn.layers.common import Tensor, register

# The signals. Each is higher for a more familiar text.
KNOWN_TOKENS, ANY_KNOWN_WORD, NEARNESS, EVIDENCE = "known_tokens", "any_known_word", "nearness", "evidence"
UNKNOWN_FROM = 0.5
# What is left of a wholly unknown text's logits. It is not zero, so that the likeliest label stays the likeliest.
SMALLEST_SCALE = 0.001


@dataclass(frozen=True)
class UnknownScore:
    """A score from 0 to 1: the sigmoid of `bias` minus the weighted signals. A text is unknown from 0.5."""

    weights: dict[str, float]
    bias: float

    def __call__(self, signals: dict[str, Tensor]) -> Tensor:
        return ops.sigmoid(self.bias - sum(weight * signals[name] for name, weight in self.weights.items()))


NEVER_UNKNOWN = UnknownScore({EVIDENCE: 0.0}, -50.0)
# For a model that had no validation rows to learn what is normal, and for format 1.
UNKNOWN_WITHOUT_KNOWN_WORDS = UnknownScore({ANY_KNOWN_WORD: 100.0}, 50.0)


def evidence(logits: Tensor, multi_label: bool) -> Tensor:
    """How strongly anything speaks for the likeliest label. Unlike confidence, it stays high if two labels fit well."""
    return ops.max(logits, axis=1) - (0.0 if multi_label else ops.mean(logits, axis=1))


def lowered(logits: Tensor, unknown: Tensor) -> Tensor:
    """Flattens the logits of unknown texts, since validation rows say nothing of how often such answers are right."""
    return logits * ops.expand_dims(ops.clip((1 - unknown) / (1 - UNKNOWN_FROM), SMALLEST_SCALE, 1), 1)


@register
class TrainingSubspace(keras.layers.Layer):
    """Maps `(batch, width)` embeddings to minus their distance from the subspace in which the training texts' lie.

    Args:
        width: That of the embeddings.
        rank: How many principal directions span the subspace.
    """

    def __init__(self, width: int, rank: int, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.width = width
        self.rank = rank
        self.centre = self.add_weight(name="centre", shape=(width,), initializer="zeros", trainable=False)
        self.directions = self.add_weight(name="directions", shape=(width, rank), initializer="zeros", trainable=False)
        self.built = True

    def call(self, vectors: Tensor) -> Tensor:
        centred = vectors - self.centre
        rest = centred - ops.matmul(ops.matmul(centred, self.directions), ops.transpose(self.directions))
        return -ops.sqrt(ops.sum(ops.square(rest), axis=1))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "width": self.width, "rank": self.rank}
