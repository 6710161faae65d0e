"""Which rows are held out: within each class by default, or else whole groups or the latest dates."""

import hashlib
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from keras_mvn.data.table import cell_text
from keras_mvn.errors import InputError

VALIDATION_SHARE = 0.15
MAX_VALIDATION_ROWS = 5000
MAX_VALIDATION_SCORES = 10_000_000  # Rows times classes. Calibration passes over them dozens of times.
# Rounding each class's part may miss the wanted number of rows by a factor of two, or by this many.
ROUNDING_ROWS = 100


@dataclass(frozen=True)
class Split:
    """An integer for each row: a hash of its group, or the rank of its date. It is -1 where the cell is blank."""

    by: Literal["group", "date"]
    keys: np.ndarray


def split_by_group(cells: Sequence[Any]) -> Split:
    names = [cell_text(cell).strip().casefold() for cell in cells]
    digests = {name: hashlib.sha256(name.encode(errors="replace")).digest()[:7] for name in set(names)}
    return Split("group", np.array([int.from_bytes(digests[name]) if name else -1 for name in names], np.int64))


def split_by_date(cells: Sequence[Any], name: str) -> Split:
    """Takes numbers that rise with time, and dates in any one format."""
    import pandas as pd

    codes, distinct = pd.factorize(np.array([cell_text(cell).strip() or None for cell in cells], object))
    if not len(distinct):
        raise InputError(f"{name} is empty. Give the rows dates.")
    readings = [pd.to_numeric(distinct, errors="coerce")]
    readings.append(pd.to_datetime(distinct, format="ISO8601", errors="coerce", utc=True))
    if all(pd.isna(reading).any() for reading in readings):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # Of the order of day and month, which is checked below.
            readings = [pd.to_datetime(distinct, dayfirst=first, errors="coerce", utc=True) for first in (False, True)]
    ranks = [pd.factorize(reading, sort=True)[0] for reading in readings if not pd.isna(reading).any()]
    if not ranks:
        unread = distinct[min(map(pd.isna, readings), key=np.sum)][0]
        raise InputError(f"{name} has {unread!r}, which is not a date like the others. Write dates as 2026-03-31.")
    if not np.array_equal(ranks[0], ranks[-1]):
        raise InputError(f"{name} could have the day or the month first, as in {distinct[0]!r}. Write 2026-03-31.")
    return Split("date", np.where(codes < 0, -1, ranks[0][codes]))


def default_share(rows: int, classes: int = 2) -> float:
    return min(VALIDATION_SHARE, min(MAX_VALIDATION_ROWS, MAX_VALIDATION_SCORES // classes) / rows)


def shuffled(keys: np.ndarray, seed: int) -> np.ndarray:
    """Hashes in another order for each seed. An odd factor keeps distinct ones distinct."""
    return keys.astype(np.uint64) * np.uint64((2 * seed * 0x9E3779B97F4A7C15 + 1) % 2**64)


def hold_out(fingerprints: np.ndarray, labels: np.ndarray, share: float) -> np.ndarray:
    """Marks the validation rows: in each class, those with the lowest fingerprints.

    Fingerprints are seeded hashes of the texts, so copies stay together, row order does not matter, and nearly every
    row keeps its side when the file grows. Each class keeps a row to train on.
    """
    order = np.lexsort((fingerprints, labels))
    sizes = np.bincount(labels)
    rank = np.empty(len(labels), np.int64)
    rank[order] = np.arange(len(labels)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    _, text, copies = np.unique(fingerprints, return_inverse=True, return_counts=True)
    chosen, wanted = rank < np.round(sizes * share)[labels], round(share * len(labels))
    if abs(chosen.sum() - wanted) > max(min(chosen.sum(), wanted), ROUNDING_ROWS):
        # Thousands of small classes all round the same way, so only some of them give a row.
        has_spare_row = rank < sizes[labels] - 1
        turns = np.lexsort((fingerprints, rank - np.floor(sizes * share)[labels], ~has_spare_row))
        chosen = np.isin(np.arange(len(labels)), turns[:wanted])
    # A text goes only if most of its copies do, so one with many copies cannot swell the validation set.
    held = np.bincount(text, chosen) > copies / 2
    held[text[rank == sizes[labels] - 1]] = False
    return held[text]


def rows_by_key(keys: np.ndarray) -> list[np.ndarray]:
    """The rows that have each key, lowest key first."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


def hold_out_groups(groups: np.ndarray, labels: np.ndarray, share: float) -> np.ndarray:
    """Marks whole groups, lowest key first, passing over any that would take over half of a class's rows with it."""
    held, spare, wanted = np.zeros(len(labels), bool), np.bincount(labels) // 2, round(share * len(labels))
    for rows in rows_by_key(groups):
        if wanted <= 0:
            break
        taken = np.bincount(labels[rows], minlength=len(spare))
        if (taken <= spare).all():
            held[rows], spare, wanted = True, spare - taken, wanted - len(rows)
    return held


def hold_out_latest(dates: np.ndarray, labels: np.ndarray, share: float) -> np.ndarray:
    """Marks the rows after the date that comes nearest to leaving `share`. A class with no earlier row stays."""
    distinct, counts = np.unique(dates, return_counts=True)
    later = len(dates) - np.cumsum(counts)
    if not share or len(distinct) < 2:
        return np.zeros(len(dates), bool)
    held = dates > distinct[np.abs(later[:-1] - share * len(dates)).argmin()]
    return held & np.isin(labels, labels[~held])


def make_folds(keys: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Each row's fold. Rows with one key share a fold, and each class is dealt out evenly."""
    _, first, key_of_row = np.unique(keys, return_index=True, return_inverse=True)
    folds = np.empty(len(first), int)
    folds[np.argsort(labels[first], kind="stable")] = np.arange(len(first)) % count
    return folds[key_of_row]
