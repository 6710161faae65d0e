"""Labelled texts as a source that can be read again and again."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_mvn.data.splits import Split

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix


@dataclass(frozen=True)
class Chunk:
    """Consecutive examples, with float32 `weights`.

    `labels` are int32 positions in the source's `classes` or, if it is `multi_label`, a tuple of them for each text.
    """

    texts: Sequence[str]
    labels: np.ndarray
    weights: np.ndarray


class Examples(ABC):
    """Every pass over `chunks()` gives the same rows in the same order."""

    classes: np.ndarray  # The distinct labels.
    multi_label = False
    text_columns: tuple[str, ...] = ()  # Where a file or a data frame named them.
    sources: Sequence[Path] = ()  # The files and folders behind them, which no output may replace.
    split: Split | None = None
    # False for the rows that `suggest` picked for being hard, which would bias a score. None where there are none.
    may_validate: np.ndarray | None = None
    name = "texts in memory"  # What messages and reports call the source.

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def chunks(self) -> Iterator[Chunk]:
        """All rows, a few thousand at a time."""

    def text_chunks(self) -> Iterator[list[str]]:
        """The texts of `chunks()`."""
        return (list(chunk.texts) for chunk in self.chunks())

    def class_counts(self) -> dict[Any, int]:
        """How many rows have each of `classes`."""
        counts = np.zeros(len(self.classes), int)
        for chunk in self.chunks():
            places = [place for row in chunk.labels for place in row] if self.multi_label else chunk.labels
            counts += np.bincount(np.asarray(places, int), minlength=len(counts))
        return dict(zip(self.classes.tolist(), counts.tolist(), strict=True))

    def texts_at(self, rows: Sequence[int]) -> list[str]:
        """The texts at these positions, in the order given."""
        wanted = set(rows)
        texts = (text for chunk in self.chunks() for text in chunk.texts)
        found = {row: text for row, text in enumerate(texts) if row in wanted}
        return [found[row] for row in rows]

    def row_names(self, rows: Sequence[int]) -> list[str]:
        """How a user finds the rows at these positions again: here, by the positions themselves."""
        return list(map(str, rows))

    def targets(self, places: np.ndarray, width: int) -> tuple["csr_matrix", np.ndarray]:
        """A row for each text with a 1 for each of its labels, and the rows' weights.

        `places` gives each of `classes` its column, or -1 to leave it out.
        """
        from scipy.sparse import csr_matrix

        parts = zip(*((chunk.labels, chunk.weights) for chunk in self.chunks()), strict=True)
        labels, weights = map(np.concatenate, parts)
        rows = np.arange(len(labels))
        if self.multi_label:
            rows, labels = rows.repeat(list(map(len, labels))), np.array([p for row in labels for p in row], int)
        kept = places[labels] >= 0
        cells = rows[kept], places[labels[kept]]
        return csr_matrix((np.ones(kept.sum(), bool), cells), (len(weights), width)).astype(np.float32), weights


def object_column(rows: Sequence[object]) -> np.ndarray:
    """One item for each row, even if all are lists of one length."""
    return np.fromiter(rows, object, len(rows))
