"""The probability from which each label applies, where texts have several."""

import numpy as np

from keras_mvn.models.text_model import choose_labels

CANDIDATES = np.linspace(0.04, 0.8, 39, dtype=np.float32)
# With fewer validation rows than this, a label's own best threshold is mostly noise.
ROWS_FOR_OWN_THRESHOLD = 30


def choose_thresholds(probabilities: np.ndarray, truth: np.ndarray, at_least_one: bool) -> list[float]:
    """The shared threshold with the best micro F1, or for a common label the one with its own best F1."""
    candidates = CANDIDATES[np.argsort(np.abs(CANDIDATES - 0.5), kind="stable")]  # Ties go to the most central.
    hits, sizes = [], []
    for threshold in candidates:
        chosen = choose_labels(probabilities.astype(np.float32), threshold, at_least_one).numpy()
        hits.append((chosen & truth).sum(axis=0))
        sizes.append(chosen.sum(axis=0) + truth.sum(axis=0))
    shared = np.argmax(np.sum(hits, axis=1) / np.sum(sizes, axis=1).clip(min=1))
    own = np.argmax(np.array(hits) / np.clip(sizes, 1, None), axis=0)
    return candidates[np.where(truth.sum(axis=0) >= ROWS_FOR_OWN_THRESHOLD, own, shared)].tolist()
