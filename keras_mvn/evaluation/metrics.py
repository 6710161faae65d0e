"""Accuracy, calibration, and precision, recall and F1 for each class."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_mvn.evaluation.comparison import Comparison, compare_outcomes
from keras_mvn.evaluation.outcomes import Outcomes

CALIBRATION_BINS = 15


@dataclass(frozen=True)
class ClassScores:
    """The scores of one label, which `rows` of the texts truly have."""

    label: Any
    rows: int
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Answered:
    """The fraction of rows answered at a confidence `threshold`, and how often those were right, if there were any.

    With several labels a text, both count labels: the fraction of the predicted ones kept, and their micro precision.
    """

    threshold: float
    coverage: float
    precision: float | None


@dataclass(frozen=True)
class GroupScores:
    """The scores of the rows that have one value, `name`, in the column that an evaluation is broken down by."""

    name: str
    rows: int
    accuracy: float
    macro_f1: float
    answered: Answered | None


@dataclass(frozen=True)
class Evaluation:
    """Scores run from 0 to 1. `classes` and `macro_f1` cover the labels that occur or were predicted.

    With several labels a text, `accuracy` counts the texts that got exactly theirs. `calibration_error` is the mean gap
    between the confidence in the likeliest label and how often that is right.
    """

    rows: int
    accuracy: float
    macro_f1: float
    micro_f1: float
    calibration_error: float
    classes: list[ClassScores]
    answered: Answered | None = None
    baseline: Comparison | None = None
    groups: list[GroupScores] | None = None


def score_outcomes(
    outcomes: Outcomes,
    threshold: float | None = None,
    baseline: Outcomes | None = None,
    groups: Mapping[str, np.ndarray] | None = None,
) -> Evaluation:
    """Scores a model's answers.

    Args:
        outcomes: The answers beside the true labels.
        threshold: The confidence below which the model abstains, if it does.
        baseline: Another model's answers for the same rows.
        groups: The positions of the rows in each group to score apart.
    """
    truth, predicted = outcomes.truth, outcomes.predicted
    present = np.union1d(truth.indices, predicted.indices)
    # Not by scikit-learn, whose import would take longer than all the rest of `keras-mvn evaluate`.
    hits, true, given = (matrix.getnnz(axis=0)[present] for matrix in (outcomes.hits, truth, predicted))
    f1s = 2 * hits / (true + given)
    scores = hits / np.maximum(given, 1), hits / np.maximum(true, 1), f1s, true
    classes = [
        ClassScores(outcomes.labels[position], int(rows), float(precision), float(recall), float(f1))
        for position, precision, recall, f1, rows in zip(present, *scores, strict=True)
    ]
    confidence, accuracy, sizes = reliability(outcomes)
    return Evaluation(
        rows=truth.shape[0],
        accuracy=float(np.mean(outcomes.mistakes == 0)),
        macro_f1=float(f1s.mean()) if len(f1s) else 1.0,
        micro_f1=2 * outcomes.hits.nnz / max(truth.nnz + predicted.nnz, 1),
        calibration_error=float(np.average(np.abs(confidence - accuracy), weights=sizes)),
        classes=classes,
        answered=None if threshold is None else answered_at(outcomes, threshold),
        baseline=None if baseline is None else compare_outcomes(outcomes, baseline),
        groups=None if groups is None else [_group_scores(*group, outcomes, threshold) for group in groups.items()],
    )


def _group_scores(name: str, rows: np.ndarray, outcomes: Outcomes, threshold: float | None) -> GroupScores:
    scores = score_outcomes(outcomes.of_rows(rows), threshold)
    return GroupScores(name, scores.rows, scores.accuracy, scores.macro_f1, scores.answered)


def reliability(outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean confidence, the accuracy and the number of rows, in each equal bin of confidence that has any."""
    bins = np.minimum(outcomes.confidences * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    sizes = np.bincount(bins)
    confidence, right = (np.bincount(bins, values)[sizes > 0] for values in (outcomes.confidences, outcomes.right))
    return confidence / sizes[sizes > 0], right / sizes[sizes > 0], sizes[sizes > 0]


def answered_at(outcomes: Outcomes, threshold: float) -> Answered:
    """How many of the predicted labels reach a confidence, in texts that are not rejected, and how many are right."""
    given = outcomes.predicted_probabilities.tocoo()
    kept = (given.data >= threshold) & ~outcomes.rejected[given.row]
    if not kept.any():
        return Answered(threshold, 0.0, None)
    right = outcomes.truth[given.row[kept], given.col[kept]] > 0
    return Answered(threshold, float(kept.mean()), float(np.mean(right)))
