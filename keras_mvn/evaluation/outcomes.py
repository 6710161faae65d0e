"""A model's answers beside the true labels, in one form for one label a text and for several."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from keras_mvn.data import Examples
from keras_mvn.data.labels import class_positions
from keras_mvn.errors import InputError
from keras_mvn.runtime import Abstention, Prediction

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcomes:
    """`truth` and `predicted` have a row for each text and a column for each of `labels`.

    `predicted_probabilities` has the probability of each label in `predicted`, and `rejected` marks the texts that the
    model abstains on as unknown, whatever its confidence.
    """

    labels: list[Any]
    truth: sparse.csr_matrix
    predicted: sparse.csr_matrix
    likeliest: np.ndarray
    confidences: np.ndarray
    multi_label: bool
    predicted_probabilities: sparse.csr_matrix
    rejected: np.ndarray

    def of_rows(self, rows: np.ndarray) -> Outcomes:
        """The outcomes of the texts at these positions."""
        by_row = {field.name: value for field in fields(self) if hasattr(value := getattr(self, field.name), "shape")}
        return replace(self, **{name: value[rows] for name, value in by_row.items()})

    @cached_property
    def hits(self) -> sparse.csr_matrix:
        return self.truth.multiply(self.predicted).tocsr()

    @cached_property
    def mistakes(self) -> np.ndarray:
        """How many labels each text wrongly has or lacks."""
        return (self.truth != self.predicted).getnnz(axis=1)

    @cached_property
    def right(self) -> np.ndarray:
        """Whether each text's likeliest label is one of its own."""
        return np.asarray(self.truth[np.arange(len(self.likeliest)), self.likeliest])[0] > 0


def collect_outcomes(
    examples: Examples,
    classes: np.ndarray,
    predictions: Iterable[Prediction],
    multi_label: bool,
    abstention: Abstention | None = None,
) -> Outcomes:
    """`predictions` come in consecutive parts, from a model with these `classes` that may be `multi_label`."""
    if examples.multi_label and not multi_label:
        raise InputError("Some of these texts have several labels, but the model gives one. Train it on such data.")
    places = class_positions(examples.classes, classes)
    unknown = places < 0
    places[unknown] = len(classes) + np.arange(unknown.sum())
    labels = [*classes.tolist(), *examples.classes[unknown].tolist()]
    truth, _ = examples.targets(places, len(labels))
    if lacking := [labels[place] for place in np.unique(truth.indices) if place >= len(classes)]:
        shown = ", ".join(map(repr, lacking[:5]))
        logger.warning("The model lacks %d of these labels (%s); their rows count as errors.", len(lacking), shown)

    likeliest, confidences, chosen, rejected = [], [], [], []
    for prediction in predictions:
        part, sets = prediction.probabilities, prediction.chosen
        likeliest.append(part.argmax(axis=1))
        confidences.append(part.max(axis=1))
        rows, columns = (np.arange(len(part)), likeliest[-1]) if sets is None else np.nonzero(sets)
        chosen.append(sparse.csr_matrix((part[rows, columns], (rows, columns)), (len(part), len(labels))))
        rejected.append((abstention or Abstention()).is_unknown(prediction.unknown))
    probabilities = sparse.vstack(chosen, format="csr")
    predicted = probabilities.copy()
    predicted.data[:] = 1
    return Outcomes(
        labels=labels,
        truth=truth,
        predicted=predicted,
        likeliest=np.concatenate(likeliest),
        confidences=np.concatenate(confidences),
        multi_label=multi_label,
        predicted_probabilities=probabilities,
        rejected=np.concatenate(rejected),
    )
