"""Weighs named classifiers against each other on validation rows, which also calibrates their sum."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax

from keras_mvn.training.rows import Rows

Logits = dict[str, np.ndarray]  # `(rows, classes)` arrays, by the name of their classifier.
Signals = dict[str, np.ndarray]  # `(rows,)` arrays of how familiar each text is. See `models.familiarity`.
Stage = Literal["fast", "encoder"]

# The encoder stage blends these two, and the fast stage all other names.
FAST_STAGE, ENCODER = "fast_stage", "encoder"
# A handful of validation rows can move the weights only a little from their defaults.
PRIOR_STRENGTH = 3.0


@dataclass(frozen=True)
class Blend:
    """A weighted sum of classifiers, with its `logits`, cross-entropy and accuracy on the rows that it was fitted to.

    `offset` is added to the log-odds where texts have several labels, and is otherwise 0.
    """

    weights: dict[str, float]
    offset: float
    logits: np.ndarray
    loss: float
    accuracy: float

    def apply(self, logits: Logits) -> np.ndarray:
        """The same sum for other rows."""
        return np.sum([weight * logits[name] for name, weight in self.weights.items()], axis=0) + self.offset


def to_probabilities(logits: np.ndarray, multi_label: bool) -> np.ndarray:
    return expit(logits) if multi_label else softmax(logits, axis=1)


def cross_entropy(logits: np.ndarray, targets: np.ndarray, multi_label: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each row's loss, and the probabilities. The loss's gradient is the probabilities minus `targets`."""
    if multi_label:
        return (np.logaddexp(0, logits) - targets * logits).sum(axis=1), expit(logits)
    shifted = logits - logits.max(axis=1, keepdims=True)
    target_logits, powers = np.einsum("rc,rc->r", targets, shifted), np.exp(shifted, out=shifted)
    totals = powers.sum(axis=1)
    powers /= totals[:, None]
    return targets.sum(axis=1) * np.log(totals) - target_logits, powers


def blend_stages(rows: Rows, scored: np.ndarray, logits: Logits, defaults: Mapping[str, float]) -> dict[Stage, Blend]:
    """The fast stage's blend and, if there are encoder logits, their blend with that."""
    targets, weights = rows.targets[scored].toarray(), rows.weights[scored]
    own = {name: values for name, values in logits.items() if name != ENCODER}
    blends: dict[Stage, Blend] = {"fast": fit_blend(own, targets, weights, defaults, rows.multi_label)}
    if ENCODER in logits:
        both = {FAST_STAGE: blends["fast"].logits, ENCODER: logits[ENCODER]}
        blends["encoder"] = fit_blend(both, targets, weights, defaults, rows.multi_label)
    return blends


def fit_blend(
    logits: Logits,
    targets: np.ndarray,
    row_weights: np.ndarray,
    defaults: Mapping[str, float],
    multi_label: bool = False,
) -> Blend:
    """Minimises cross-entropy over the offset and the logarithms of the weights, which keeps the weights positive."""
    scores, prior = np.stack(list(logits.values())), np.log([*(defaults[name] for name in logits), 1])
    row_weights, pull = row_weights.astype(np.float64) / row_weights.sum(), PRIOR_STRENGTH / len(targets)

    def blended(point: np.ndarray) -> np.ndarray:
        return np.tensordot(np.exp(point[:-1]), scores, 1) + point[-1]

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        losses, errors = cross_entropy(blended(point.astype(scores.dtype)), targets, multi_label)
        errors -= targets
        by_row, distance = np.vstack([np.vecdot(scores, errors), errors.sum(axis=1)]), point - prior
        slope = by_row @ row_weights * np.append(np.exp(point[:-1]), multi_label)
        return losses @ row_weights + pull * distance @ distance, slope + 2 * pull * distance

    best = minimize(objective, prior, jac=True, method="L-BFGS-B", tol=1e-6).x
    result = blended(best)
    return Blend(
        weights=dict(zip(logits, np.exp(best[:-1]).tolist(), strict=True)),
        offset=float(best[-1]),
        logits=result,
        loss=float(cross_entropy(result, targets, multi_label)[0] @ row_weights),
        accuracy=float(targets[np.arange(len(targets)), result.argmax(axis=1)] @ row_weights),
    )
