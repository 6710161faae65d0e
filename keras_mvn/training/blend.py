"""Weighs the network against the n-gram branch on validation rows, which also calibrates their sum."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax

# A handful of validation rows can move the weights only a little from their usual values.
PRIOR_STRENGTH = 3.0
# With this many training rows, the network earns half of the weight that it has with many.
HALF_TRUSTED_ROWS = 1000
USUAL_IMITATION = 0.2  # The weight of the n-grams' regression on a teacher.


@dataclass(frozen=True)
class Blend:
    """The weights of the network and any n-gram branch's classifiers, and what validation rows say of their sum.

    `offset` and `thresholds` are for several labels a text, and `precision_curve` for one.
    """

    weights: Sequence[float]
    offset: float = 0.0
    loss: float | None = None
    accuracy: float | None = None
    thresholds: float | Sequence[float] = 0.5
    precision_curve: Sequence[tuple[float, int, int]] = ()


def usual_blend(training_rows: int, num_classes: int, ngrams: bool, encoder: bool) -> Blend:
    """Where fitted weights tend to lie. With few rows the network overfits, and the linear branch does better."""
    if not ngrams:
        return Blend((1.0,))
    if encoder:
        return Blend((0.7, 0.3 * math.log(num_classes), 0.1))
    trust = training_rows / (training_rows + HALF_TRUSTED_ROWS)
    return Blend((0.55 * trust, (1.5 - 0.9 * trust) * math.log(num_classes), 0.4))


def to_probabilities(logits: np.ndarray, multi_label: bool) -> np.ndarray:
    return expit(logits) if multi_label else softmax(logits, axis=1)


def cross_entropy(logits: np.ndarray, targets: np.ndarray, multi_label: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each row's loss, and the probabilities. Less `targets`, those are the loss's gradient."""
    if multi_label:
        return (np.logaddexp(0, logits) - targets * logits).sum(axis=1), expit(logits)
    logs = log_softmax(logits, axis=1)
    return -(targets * logs).sum(axis=1), np.exp(logs)


def fit_blend(
    branches: list[np.ndarray], targets: np.ndarray, row_weights: np.ndarray, prior: Blend, multi_label: bool = False
) -> Blend:
    """Minimises cross-entropy over the logarithms of the weights, so that they stay positive, and the offset."""
    scores, usual = np.stack(branches), np.append(np.log(prior.weights), prior.offset)
    shares, pull = row_weights.astype(np.float64) / row_weights.sum(), PRIOR_STRENGTH / len(targets)

    def measure(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return cross_entropy(np.einsum("b,brc->rc", np.exp(point[:-1]), scores) + point[-1], targets, multi_label)

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        (losses, probabilities), distance = measure(point), point - usual
        errors = (probabilities - targets) * shares[:, None]
        slope = np.append(np.einsum("rc,brc->b", errors, scores) * np.exp(point[:-1]), errors.sum() * multi_label)
        return losses @ shares + pull * distance @ distance, slope + 2 * pull * distance

    best = minimize(objective, usual, jac=True, method="L-BFGS-B", tol=1e-6).x
    losses, probabilities = measure(best)
    right = targets[np.arange(len(targets)), probabilities.argmax(axis=1)]
    return Blend(tuple(np.exp(best[:-1]).tolist()), float(best[-1]), float(losses @ shares), float(right @ shares))
