"""The confidence below which a model abstains, so that its other answers reach a precision."""

from bisect import bisect_left
from dataclasses import dataclass, field, replace

import numpy as np

from keras_mvn.errors import InputError
from keras_mvn.report import TrainingReport
from keras_mvn.runtime.decisions import Abstention
from keras_mvn.runtime.predictor import Effort

CURVE_POINTS = 1000
# The chance that the true precision is at least its lower bound.
ASSURANCE = 0.9
# A confidence below this multiple of 1 / classes is a guess, and is never answered.
ABOVE_EVEN = 1.05
# A precision this much lower is mentioned if it would answer this much larger a share.
SLIGHTLY_LOWER, FAR_MORE = (0.01, 0.02, 0.03), 0.15


@dataclass(frozen=True)
class Threshold:
    """The confidence that a requested precision needs, and what it gives on the validation rows.

    Attributes:
        confidence: The least confidence that is answered.
        precision: How often those answers were right.
        coverage: The share of the texts that were answered or, with several labels a text, of the labels kept.
        multi_label: Whether the model gives a text several labels.
        coverage_at: A slightly lower precision that would answer far more, if there is one, with its coverage.
    """

    confidence: float
    precision: float
    coverage: float
    multi_label: bool = False
    coverage_at: dict[float, float] = field(default_factory=dict)

    def __str__(self) -> str:
        action, verb, items = (
            ("Dropping labels", "keep", "labels") if self.multi_label else ("Abstaining", "answer", "texts")
        )
        hints = (f" A precision of {lower:g} would {verb} {share:.0%}." for lower, share in self.coverage_at.items())
        return (
            f"{action} below a confidence of {self.confidence:.3f}. On the validation rows that {verb}s "
            f"{self.coverage:.1%} of the {items}, with a precision of {self.precision:.1%}.{''.join(hints)}"
        )


def precision_curve(confidences: np.ndarray, right: np.ndarray) -> list[tuple[float, int, int]]:
    """For falling confidences, how many rows reach each and how many of those are right."""
    order = np.argsort(-confidences, kind="stable")
    falling, right_so_far = confidences[order], np.cumsum(right[order])
    ends = np.flatnonzero(np.diff(falling, append=-1))  # Rows that tie are answered together.
    ends = ends[np.unique(np.linspace(0, len(ends) - 1, CURVE_POINTS).round().astype(int))]
    return list(zip(falling[ends].tolist(), (ends + 1).tolist(), right_so_far[ends].tolist(), strict=True))


def choose_abstention(
    threshold: Threshold | None = None, min_confidence: float | None = None, reject_unknown: bool = False
) -> Abstention | None:
    """The rule that a user's options amount to, or None if no option asks the model to abstain.

    Args:
        threshold: That of a requested precision. It holds only for known texts, so it implies `reject_unknown`.
        min_confidence: A threshold that the user states. Of the two, the higher applies.
        reject_unknown: Whether to abstain on texts that are unlike the training texts.
    """
    if min_confidence is not None and not 0 <= min_confidence <= 1:
        raise InputError(f"`min_confidence` must be between 0 and 1, such as 0.8, got {min_confidence}.")
    if threshold is not None:
        return Abstention(max(threshold.confidence, float(min_confidence or 0)), reject_unknown=True)
    if min_confidence is None and not reject_unknown:
        return None
    return Abstention(float(min_confidence or 0), bool(reject_unknown))


def choose_threshold(
    report: TrainingReport, precision: float, num_classes: int, effort: Effort | None = None
) -> Threshold:
    """The lowest confidence at which the Clopper-Pearson lower bound of the precision meets the request.

    Args:
        report: Holds the validation rows' precision curve for each effort.
        precision: How often the answers should be right. With several labels a text, that is micro precision.
        num_classes: The number of the model's labels.
        effort: The effort that the model will run at. By default, its own.
    """
    if not 0 < precision < 1:
        raise InputError(f"`precision` must be above 0 and below 1, such as 0.95, got {precision}.")
    if not ((scores := report.at(effort)) and (curve := scores.precision_curve)):
        raise InputError(
            "This model has no validation results to choose a threshold from. Give it labelled rows with "
            "`keras-mvn calibrate`, or set a threshold yourself with --min-confidence."
        )
    points = [point for point in curve if report.multi_label or point[0] >= ABOVE_EVEN / num_classes]
    _, most_answers, _ = curve[-1]
    total = most_answers if report.multi_label else scores.rows  # The curve leaves out unknown texts.
    log_factorials = np.concatenate([[0], np.log(np.arange(1, most_answers + 1)).cumsum()])

    def lowest_supporting(wanted: float) -> Threshold | None:
        for confidence, answered, right in reversed(points):
            if right > wanted * answered and _binomial_tail(right, answered, wanted, log_factorials) <= 1 - ASSURANCE:
                return Threshold(confidence, right / answered, answered / total, report.multi_label)
        return None

    if threshold := lowest_supporting(precision):
        for lower in (round(precision - step, 6) for step in SLIGHTLY_LOWER if step < precision):
            if (other := lowest_supporting(lower)) and other.coverage >= threshold.coverage + FAR_MORE:
                return replace(threshold, coverage_at={lower: other.coverage})
        return threshold
    most = bisect_left(range(1, 1000), True, key=lambda thousandths: not lowest_supporting(thousandths / 1000)) / 1000
    raise InputError(
        f"The {scores.rows:,} validation rows cannot support a precision of {precision:g}, allowing for "
        f"sampling error. Ask for at most {most:g}, or use more or cleaner rows."
    )


def _binomial_tail(successes: int, trials: int, chance: float, log_factorials: np.ndarray) -> float:
    """The probability of at least this many successes. SciPy has it too, but a serving image has no SciPy."""
    counts = np.arange(successes, trials + 1)
    ways = log_factorials[trials] - log_factorials[counts] - log_factorials[trials - counts]
    return np.exp(ways + counts * np.log(chance) + (trials - counts) * np.log1p(-chance)).sum()
