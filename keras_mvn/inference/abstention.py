"""The confidence below which a model abstains, so that its other answers reach a precision."""

from dataclasses import dataclass

import numpy as np

from keras_mvn.errors import InputError
from keras_mvn.report import TrainingReport

CURVE_POINTS = 1000
# The chance that the true precision is at least its lower bound.
ASSURANCE = 0.9
# A confidence this near to an even spread is no answer, whatever the precision asked for.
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


def choose_threshold(report: TrainingReport, precision: float, num_classes: int) -> Threshold:
    """The lowest confidence at which the Clopper-Pearson lower bound of the precision meets the request."""
    from scipy.special import betaincinv

    if not 0 < precision < 1:
        raise InputError(f"`precision` must be above 0 and below 1, such as 0.95, got {precision}.")
    if report.multi_label:
        raise InputError("`precision` is for models that give one label. This one has a threshold for each label.")
    if not report.precision_curve:
        raise InputError("This model had no validation rows to choose a threshold on. Train with --validation.")
    confidences, answered, right = np.array(report.precision_curve).T
    bounds = np.nan_to_num(betaincinv(right, answered - right + 1, 1 - ASSURANCE))
    bounds[confidences < ABOVE_EVEN / num_classes] = 0
    if bounds.max() < precision:
        raise InputError(
            f"The {report.validation_rows:,} validation rows cannot support a precision of {precision:g}, allowing for "
            f"sampling error. Ask for at most {np.floor(bounds.max() * 1000) / 1000:g}, or use more or cleaner rows."
        )
    last = np.flatnonzero(bounds >= precision)[-1]
    return Threshold(
        float(confidences[last]), float(right[last] / answered[last]), float(answered[last] / answered[-1])
    )
