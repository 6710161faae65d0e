"""Weighs the network against the n-gram branch on validation rows, which also calibrates their sum."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

# Where the weights lie on most data sets. A handful of validation rows can move them only a little from here.
USUAL_NETWORK_WEIGHT = 0.6
USUAL_NGRAM_WEIGHT_PER_LOG_CLASSES = 0.7
PRIOR_STRENGTH = 4.0


@dataclass(frozen=True)
class Blend:
    """The weights of the network and any n-gram branch, with their validation scores where there are any."""

    weights: tuple[float, ...]
    loss: float | None = None
    accuracy: float | None = None


def usual_blend(num_classes: int, ngrams: bool) -> Blend:
    if not ngrams:
        return Blend((1.0,))
    return Blend((USUAL_NETWORK_WEIGHT, USUAL_NGRAM_WEIGHT_PER_LOG_CLASSES * float(np.log(num_classes))))


def fit_blend(branches: list[np.ndarray], labels: np.ndarray, row_weights: np.ndarray) -> Blend:
    """Minimises cross-entropy over the logarithms of the weights, so that they stay positive."""
    scores = np.stack(branches)
    usual = np.log(usual_blend(scores.shape[2], len(branches) > 1).weights)
    shares = row_weights.astype(np.float64) / row_weights.sum()
    right = np.arange(len(labels)), labels
    right_scores = scores[:, *right] @ shares

    def log_probabilities(weights: np.ndarray) -> np.ndarray:
        return log_softmax(np.einsum("b,brc->rc", weights, scores), axis=1)

    def objective(log_weights: np.ndarray) -> tuple[float, np.ndarray]:
        logs, distance = log_probabilities(np.exp(log_weights)), log_weights - usual
        slope = np.einsum("rc,brc->b", np.exp(logs) * shares[:, None], scores) - right_scores
        pull = PRIOR_STRENGTH / len(labels)
        return -logs[right] @ shares + pull * distance @ distance, slope * np.exp(log_weights) + 2 * pull * distance

    weights = np.exp(minimize(objective, usual, jac=True, method="L-BFGS-B", tol=1e-6).x)
    logs = log_probabilities(weights)
    return Blend(tuple(weights.tolist()), float(-logs[right] @ shares), float((logs.argmax(1) == labels) @ shares))
