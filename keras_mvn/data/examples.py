"""Labelled texts as a source that can be read again and again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np


@dataclass(frozen=True)
class Chunk:
    """Consecutive examples. `labels` are int32 positions in the source's `classes`; `weights` are float32."""

    texts: Sequence[str]
    labels: np.ndarray
    weights: np.ndarray


@runtime_checkable
class Examples(Protocol):
    """Every pass over `chunks()` gives the same rows in the same order."""

    @property
    def classes(self) -> np.ndarray:
        """The distinct labels, sorted."""

    def __len__(self) -> int: ...

    def chunks(self) -> Iterator[Chunk]: ...
