"""Chooses which texts the encoder stage is worth its time for."""

import numpy as np

from keras_mvn.models.text_model import gate_confidence

OPEN = 2.0  # No confidence reaches this, so every text is passed on.
FEWEST_ROWS = 500
# The accuracy that `auto` may give up against `full`, in expectation.
AFFORDABLE_LOSS = 0.0015


def expected_gains(fast: np.ndarray, full: np.ndarray, multi_label: bool) -> np.ndarray:
    """For each text, the errors that the full model expects to save by overruling the fast stage.

    Calibrated probabilities tell this with far less noise than the labels of the few rows where the two differ.
    """
    if multi_label:
        return (np.abs(2 * full - 1) * ((full > 0.5) != (fast > 0.5))).sum(axis=1)
    return full.max(axis=1) - full[np.arange(len(full)), fast.argmax(axis=1)]


def choose_gate(fast: np.ndarray, full: np.ndarray, multi_label: bool, default: float = OPEN) -> float:
    """The lowest confidence of the fast stage from which its answers can stand, or `default` if rows are too few."""
    if len(fast) < FEWEST_ROWS:
        return default
    confidences = np.asarray(gate_confidence(fast, multi_label))
    surest_first = np.argsort(-confidences, kind="stable")
    losses = expected_gains(fast, full, multi_label)[surest_first].cumsum() / len(fast)
    kept = np.searchsorted(losses, AFFORDABLE_LOSS, "right")
    return float(confidences[surest_first[kept - 1]]) if kept else OPEN
