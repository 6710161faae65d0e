"""Accuracy, and precision, recall and F1 for each class."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score, precision_recall_fscore_support


@dataclass(frozen=True)
class ClassScores:
    label: Any
    rows: int
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Evaluation:
    """Scores run from 0 to 1. `classes` and `macro_f1` cover the labels that occur or were predicted."""

    rows: int
    accuracy: float
    macro_f1: float
    classes: list[ClassScores]


def score_predictions(truth: np.ndarray, predicted: np.ndarray, labels: Sequence[Any]) -> Evaluation:
    """`truth` and `predicted` are positions in `labels`."""
    present = np.union1d(truth, predicted)
    scores = precision_recall_fscore_support(truth, predicted, labels=present, zero_division=0)
    classes = [
        ClassScores(labels[position], int(rows), float(precision), float(recall), float(f1))
        for position, precision, recall, f1, rows in zip(present, *scores, strict=True)
    ]
    return Evaluation(len(truth), float(accuracy_score(truth, predicted)), float(scores[2].mean()), classes)
