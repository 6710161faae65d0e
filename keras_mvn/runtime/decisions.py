"""When a model abstains, and why."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .predictor import Prediction

# A text whose unknown score reaches this is unlike the training texts.
UNKNOWN_FROM = 0.5
UNKNOWN, UNSURE = "unknown", "unsure"


@dataclass(frozen=True)
class Abstention:
    """The rule by which texts are left unanswered.

    `is_unknown`, `is_unsure` and `kept` take NumPy arrays or TensorFlow tensors, so an export's graph uses them too.

    Attributes:
        min_confidence: A label with a lower probability is not given.
        reject_unknown: Whether a text that is unlike the training texts gets no label.
    """

    min_confidence: float = 0.0
    reject_unknown: bool = False

    def is_unknown(self, unknown_scores: Any) -> Any:
        return unknown_scores >= (UNKNOWN_FROM if self.reject_unknown else math.inf)

    def is_unsure(self, probabilities: Any) -> Any:
        return probabilities < self.min_confidence

    def kept(self, chosen: Any, probabilities: Any, unknown_scores: Any) -> Any:
        """Which of the `(texts, labels)` that are `chosen` are still given."""
        return chosen & ~self.is_unsure(probabilities) & ~self.is_unknown(unknown_scores)[:, None]

    def label_sets(self, prediction: Prediction) -> np.ndarray:
        """For a model that gives a text several labels, whether each text gets each one."""
        return self.kept(prediction.chosen, prediction.probabilities, prediction.unknown)

    def reasons(self, prediction: Prediction) -> np.ndarray:
        """For each text, `unknown` or `unsure` if the model abstains, and otherwise an empty string.

        With several labels a text, it is unsure where it would have given some labels and keeps none.
        """
        if prediction.chosen is None:
            unsure = self.is_unsure(prediction.probabilities.max(axis=1))
        else:
            unsure = prediction.chosen.any(axis=1) & ~self.label_sets(prediction).any(axis=1)
        reasons = np.full(len(unsure), "", object)
        reasons[unsure] = UNSURE
        reasons[self.is_unknown(prediction.unknown)] = UNKNOWN
        return reasons
