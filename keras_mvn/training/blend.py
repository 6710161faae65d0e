"""Weighs the network against the n-gram branch on validation rows, which also calibrates their sum."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

# A handful of validation rows can move the weights only a little from their usual values.
PRIOR_STRENGTH = 3.0
# With this many training rows, the network earns half of the weight that it has with many.
HALF_TRUSTED_ROWS = 1000


@dataclass(frozen=True)
class Blend:
    """The weights of the network and any n-gram branch's two classifiers, with their validation scores if any."""

    weights: Sequence[float]
    loss: float | None = None
    accuracy: float | None = None


def usual_blend(training_rows: int, num_classes: int, ngrams: bool) -> Blend:
    """Where fitted weights tend to lie. With few rows the network overfits, and the linear branch does better."""
    if not ngrams:
        return Blend((1.0,))
    trust = training_rows / (training_rows + HALF_TRUSTED_ROWS)
    return Blend((0.55 * trust, (1.5 - 0.9 * trust) * math.log(num_classes), 0.4))


def fit_blend(branches: list[np.ndarray], labels: np.ndarray, row_weights: np.ndarray, prior: Blend) -> Blend:
    """Minimises cross-entropy over the logarithms of the weights, so that they stay positive."""
    scores, usual = np.stack(branches), np.log(prior.weights)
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
