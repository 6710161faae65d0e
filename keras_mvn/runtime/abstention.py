"""The confidence below which a model abstains, so that its other answers reach a precision."""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from keras_mvn.errors import InputError
from keras_mvn.report import TrainingReport
from keras_mvn.runtime.predictor import Effort

CURVE_POINTS = 1000
# The chance that the true precision is at least its lower bound.
ASSURANCE = 0.9
# A confidence below this multiple of 1 / classes is a guess, and is never answered.
ABOVE_EVEN = 1.05


@dataclass(frozen=True)
class Threshold:
    """`precision` and `coverage` are those of the validation rows at or above `confidence`."""

    confidence: float
    precision: float
    coverage: float

    def __str__(self) -> str:
        return (
            f"Abstaining below a confidence of {self.confidence:.3f}. On the validation rows that answers "
            f"{self.coverage:.1%} of the texts, {self.precision:.1%} of them rightly."
        )


def precision_curve(confidences: np.ndarray, right: np.ndarray) -> list[tuple[float, int, int]]:
    """For falling confidences, how many rows reach each and how many of those are right."""
    order = np.argsort(-confidences, kind="stable")
    falling, right_so_far = confidences[order], np.cumsum(right[order])
    ends = np.flatnonzero(np.diff(falling, append=-1))  # Rows that tie are answered together.
    ends = ends[np.unique(np.linspace(0, len(ends) - 1, CURVE_POINTS).round().astype(int))]
    return list(zip(falling[ends].tolist(), (ends + 1).tolist(), right_so_far[ends].tolist(), strict=True))


def choose_threshold(
    report: TrainingReport, precision: float, num_classes: int, effort: Effort | None = None
) -> Threshold:
    """The lowest confidence at which the Clopper-Pearson lower bound of the precision meets the request.

    Args:
        report: Holds the validation rows' precision curve for each effort.
        precision: How often the answers should be right.
        num_classes: The number of the model's labels.
        effort: The effort that the model will run at. By default, its own.
    """
    if not 0 < precision < 1:
        raise InputError(f"`precision` must be above 0 and below 1, such as 0.95, got {precision}.")
    if report.multi_label:
        raise InputError("`precision` is for models that give one label. This one has a threshold for each label.")
    curve = scores.precision_curve if (scores := report.at(effort)) else []
    if not curve:
        raise InputError("This model had no validation rows to choose a threshold on. Train with --validation.")
    points = [point for point in curve if point[0] >= ABOVE_EVEN / num_classes]
    _, all_rows, _ = curve[-1]
    log_factorials = np.concatenate([[0], np.log(np.arange(1, all_rows + 1)).cumsum()])

    def lowest_supporting(wanted: float) -> Threshold | None:
        for confidence, answered, right in reversed(points):
            if right > wanted * answered and _binomial_tail(right, answered, wanted, log_factorials) <= 1 - ASSURANCE:
                return Threshold(confidence, right / answered, answered / all_rows)
        return None

    if threshold := lowest_supporting(precision):
        return threshold
    most = bisect_left(range(1, 1000), True, key=lambda thousandths: not lowest_supporting(thousandths / 1000)) / 1000
    raise InputError(
        f"The {report.validation_rows:,} validation rows cannot support a precision of {precision:g}, allowing for "
        f"sampling error. Ask for at most {most:g}, or use more or cleaner rows."
    )


def _binomial_tail(successes: int, trials: int, chance: float, log_factorials: np.ndarray) -> float:
    """The probability of at least this many successes. SciPy has it too, but a serving image has no SciPy."""
    counts = np.arange(successes, trials + 1)
    ways = log_factorials[trials] - log_factorials[counts] - log_factorials[trials - counts]
    return np.exp(ways + counts * np.log(chance) + (trials - counts) * np.log1p(-chance)).sum()
