"""The rows of a run: texts with their targets, and which of them are trained on and which validate."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np
from scipy import sparse

from keras_mvn.data import limits
from keras_mvn.data.splits import Split
from keras_mvn.training.corpus import Texts

# Probabilities below this are dropped from targets, so that memory does not grow with the number of classes.
SMALLEST_TARGET = 1e-4


class Origin(IntEnum):
    """Where a row came from. The last two kinds are synthetic, and never decide which words a model file keeps."""

    LABELLED = 0
    VALIDATION = 1  # From separate validation data.
    UNLABELLED = 2  # A real text whose targets a model gave.
    LABEL_NAME = 3
    GENERATED = 4


@dataclass(frozen=True)
class Rows:
    """A table with a row for each text, in the order of `Origin`.

    Attributes:
        targets: Each row's probability of each class.
        labels: Each row's likeliest class, or 0 throughout if `multi_label`.
        fingerprints: A hash of each text, which ignores letter case and spacing.
        families: A key that near copies of a text have in common.
        always_labelled: Whether every text has at least one label.
        known_before: The fingerprints, in a report's form, of texts that an earlier model trained on.
        labelled_before: The same for the texts that it had labels for.
        may_validate: For each labelled row, whether it is a fair sample of the texts. None if all are.
        split: The groups or dates of the labelled rows, if they have any.
        training, validation: The rows that the branches are fitted to, and those that stop and calibrate them.
        held_out: The labelled rows that were kept out of `training`. A refit takes them in.
        folds: For cross-fitting, parts of `training` that each validate once too.
    """

    texts: Texts
    classes: np.ndarray
    multi_label: bool
    targets: sparse.csr_matrix
    labels: np.ndarray
    weights: np.ndarray
    origins: np.ndarray
    fingerprints: np.ndarray
    families: np.ndarray
    always_labelled: bool
    known_before: np.ndarray
    labelled_before: np.ndarray
    may_validate: np.ndarray | None
    split: Split | None
    training: np.ndarray
    validation: np.ndarray
    held_out: np.ndarray
    folds: tuple[np.ndarray, ...] = ()

    @property
    def num_classes(self) -> int:
        return len(self.classes)

    @property
    def has_many_classes(self) -> bool:
        return self.num_classes > limits.MANY_CLASSES

    @cached_property
    def is_real(self) -> np.ndarray:
        return self.origins < Origin.LABEL_NAME

    @cached_property
    def has_soft_labels(self) -> bool:
        """Whether the targets of real texts are spread over the classes, as a teacher's are."""
        return not self.multi_label and bool((self.targets[self.is_real].data < 1).any())

    @property
    def training_and_held_out(self) -> np.ndarray:
        return np.union1d(self.training, self.held_out)

    @property
    def scored(self) -> np.ndarray:
        """Every row that validates, in the order in which calibration gets their logits."""
        return np.concatenate([self.validation, *self.folds])

    def of_origin(self, rows: np.ndarray, *origins: Origin) -> np.ndarray:
        return rows[np.isin(self.origins[rows], origins)]

    def with_synthetic(
        self, chunks: Iterable[list[str]], targets_of: Callable[[list[str]], np.ndarray], origin: Origin
    ) -> Self:
        """With these texts as more training rows, each of weight 1. `targets_of` gives their probabilities."""
        targets, labels = [self.targets], [self.labels]

        def labelled_chunks() -> Iterator[list[str]]:
            for texts in filter(None, chunks):
                probabilities = targets_of(texts)
                targets.append(as_targets(probabilities))
                labels.append(likeliest(targets[-1], self.multi_label))
                yield texts

        texts = Texts(chain(self.texts.chunks(), labelled_chunks()))
        new = np.arange(len(self.texts), len(texts))
        return replace(
            self,
            texts=texts,
            targets=sparse.vstack(targets, format="csr"),
            labels=np.concatenate(labels),
            weights=np.pad(self.weights, (0, len(new)), constant_values=1),
            origins=np.pad(self.origins, (0, len(new)), constant_values=origin),
            fingerprints=np.concatenate([self.fingerprints, new]),
            families=np.concatenate([self.families, new]),
            training=np.concatenate([self.training, new]),
        )

    def digest(self) -> str:
        """Changes with the texts, their labels or weights, or the split."""
        digest = hashlib.sha256(repr(self.classes.tolist()).encode())
        for texts in self.texts.chunks():
            digest.update("\0".join(texts).encode())
        # Rounded, because a teacher's probabilities differ in their last bits between machines.
        label_sums = (self.targets @ np.linspace(1, 2, self.num_classes)).mean().round(4)
        label_sets = (self.targets >= 0.5).sorted_indices().indices
        for array in (label_sums, label_sets, self.labels, self.weights, self.training, self.scored):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def as_targets(probabilities: np.ndarray) -> sparse.csr_matrix:
    return sparse.csr_matrix(probabilities * (probabilities >= SMALLEST_TARGET), dtype=np.float32)


def likeliest(targets: sparse.csr_matrix, multi_label: bool) -> np.ndarray:
    """The `labels` of rows with these targets."""
    labels, cells = np.zeros(targets.shape[0], np.int32), targets.tocoo()
    rising = np.argsort(cells.data, kind="stable")
    labels[cells.row[rising]] = cells.col[rising] * (not multi_label)  # The last to be assigned is the likeliest.
    return labels
