"""The interface through which a model answers, whichever engine runs it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np

Effort = Literal["fast", "auto", "full"]
EFFORTS: tuple[Effort, ...] = get_args(Effort)


class Prediction(NamedTuple):
    """A model's outputs, with a row for each text.

    Attributes:
        probabilities: A float32 column for each label.
        unknown: From 0 to 1, how unlike the training texts the text is. It has already lowered the probabilities.
        cut: Whether a length limit left part of the text unread.
        passed_on: Whether the encoder stage answered.
        chosen: Whether each label applies, for a model that gives a text several. Otherwise None.
    """

    probabilities: np.ndarray
    unknown: np.ndarray
    cut: np.ndarray
    passed_on: np.ndarray
    chosen: np.ndarray | None = None


class WordScores(NamedTuple):
    """How each word of one text speaks for a label.

    Attributes:
        label: The label's position among the model's labels.
        probability: The label's probability.
        baseline: The label's log-odds for an empty text. With the scores, it adds up to those of `probability`.
        passed_on: Whether the encoder stage answered, and so gave the scores.
        spans: Each word's start and end, in characters.
        scores: A signed score for each word.
    """

    label: int
    probability: float
    baseline: float
    passed_on: bool
    spans: list[tuple[int, int]]
    scores: np.ndarray


class Predictor(ABC):
    """A trained model, ready to answer. Any number of threads may call it at once.

    Attributes:
        labels: The labels as strings, in the order of the probabilities.
        multi_label: Whether a text may have several labels.
        has_encoder_stage: Without one, the model answers alike at every effort.
        default_effort: The effort of a call that names none.
        limits: The settings that can cut a text short, for messages.
        engine: The library that runs the model.
    """

    labels: list[str]
    multi_label: bool
    has_encoder_stage: bool
    default_effort: Effort
    limits: str
    engine: str

    @property
    def efforts(self) -> tuple[Effort, ...]:
        """The efforts that give different answers."""
        return EFFORTS if self.has_encoder_stage else ("fast",)

    def resolve(self, effort: Effort | None) -> Effort:
        """The effort at which a call that asks for `effort` runs."""
        if effort is not None and effort not in EFFORTS:
            raise ValueError(f"`effort` must be one of {', '.join(EFFORTS)}, got {effort!r}.")
        return (effort or self.default_effort) if self.has_encoder_stage else "fast"

    @abstractmethod
    def is_slow(self, effort: Effort | None = None) -> bool:
        """Whether one short text may take a millisecond or more."""

    @abstractmethod
    def predict(self, texts: Sequence[str], effort: Effort | None = None) -> Prediction:
        """Answers each text. No answer depends on the other texts."""

    def predict_fast_stage(self, texts: Sequence[str], effort: Effort | None = None) -> Prediction:
        """As `predict`, but the answers of the texts that are `passed_on` may still be the fast stage's."""
        return self.predict(texts, effort)

    @abstractmethod
    def score_words(
        self, texts: Sequence[str], label: int | None = None, effort: Effort | None = None
    ) -> list[WordScores]:
        """Explains the label at position `label`, or else each text's likeliest, by the stage that answers the text."""

    @abstractmethod
    def count_tokens(self, texts: Sequence[str], passed_on: bool) -> np.ndarray:
        """How many tokens the fast stage, or with `passed_on` the encoder stage, reads of each text."""

    @abstractmethod
    def token_attention(self, texts: Sequence[str], passed_on: bool) -> list[dict[str, np.ndarray]]:
        """For each text and each kind of attention in that stage, the `(views or labels, tokens)` weights."""
