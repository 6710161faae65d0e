"""The validation split."""

import numpy as np

VALIDATION_SHARE = 0.15
MAX_VALIDATION_ROWS = 5000


def hold_out(fingerprints: np.ndarray, labels: np.ndarray, share: float | None = None) -> np.ndarray:
    """Marks the validation rows: in each class, those with the lowest fingerprints.

    Fingerprints are seeded hashes of the texts, so copies stay together, row order does not matter, and nearly every
    row keeps its side when the file grows. Each class keeps a row to train on.
    """
    if share is None:
        share = min(VALIDATION_SHARE, MAX_VALIDATION_ROWS / len(labels))
    order = np.lexsort((fingerprints, labels))
    sizes = np.bincount(labels)
    rank = np.empty(len(labels), np.int64)
    rank[order] = np.arange(len(labels)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    _, text, copies = np.unique(fingerprints, return_inverse=True, return_counts=True)
    chosen = rank < np.round(sizes * share)[labels]
    # A text goes only if most of its copies do, so one with many copies cannot swell the validation set.
    held = np.bincount(text, chosen) > copies / 2
    held[text[rank == sizes[labels] - 1]] = False
    return held[text]
