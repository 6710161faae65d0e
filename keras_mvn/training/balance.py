"""Keeps rare classes from being drowned out by common ones."""

import numpy as np
from sklearn.metrics import f1_score

# The logits are lowered by one of these times the logarithm of each class's size (Menon et al., 2021).
STRENGTHS = (0.0, 0.25, 0.5, 0.75, 1.0)
# That costs calibration, so it takes lopsided classes, and a clear gain in macro F1 for little accuracy.
LOPSIDED, LEAST_GAIN, MOST_LOSS = 5, 0.02, 0.01
FEWEST_ROWS_TO_NAME = 3


def balancing_offsets(logits: np.ndarray, labels: np.ndarray, row_weights: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """What to add to each class's logit, judged on validation rows. `sizes` are the classes' in training."""
    sizes = sizes.clip(min=sizes[sizes > 0].min())
    if sizes.max() < LOPSIDED * sizes.min():
        return np.zeros(len(sizes))
    candidates = np.outer(STRENGTHS, np.log(sizes.max() / sizes))
    answers = [(logits + offsets).argmax(axis=1) for offsets in candidates]
    accuracy = np.array([np.average(answer == labels, weights=row_weights) for answer in answers])
    macro_f1 = np.array([f1_score(labels, answer, average="macro", sample_weight=row_weights) for answer in answers])
    allowed = (macro_f1 >= macro_f1[0] + LEAST_GAIN) & (accuracy >= accuracy[0] - MOST_LOSS)
    return candidates[np.argmax(macro_f1 * allowed)]


def missed_classes(found: np.ndarray, truth: np.ndarray, classes: np.ndarray) -> dict[str, tuple[int, int]]:
    """For each class of which most validation rows are missed: how many were found, and how many there are."""
    hits, sizes = (found & truth).sum(axis=0), truth.sum(axis=0)
    missed = np.flatnonzero((2 * hits < sizes) & (sizes >= FEWEST_ROWS_TO_NAME))
    worst_first = missed[np.argsort(hits[missed] / sizes[missed], kind="stable")]
    return {str(classes[place]): (int(hits[place]), int(sizes[place])) for place in worst_first}
