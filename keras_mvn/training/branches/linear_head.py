"""Logistic regression on a frozen encoder's embeddings."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.optimize
import scipy.sparse
from scipy.special import expit

# The L2 penalty against the summed loss, for embeddings whose mean squared distance from their centre is 1.
PENALTY = 0.1
# The bias is the weight of a constant feature. A small one keeps a few corrections from shifting every text's scores.
CONSTANT_FEATURE, CONSTANT_FEATURE_NEAR_EARLIER = 1.0, 0.1
# About the second derivative of a row's loss near the optimum, summed over the classes.
CURVATURE = 0.3
MAX_ITERATIONS, TOLERANCE = 60, 1e-4
LOGITS_PER_CHUNK = 2**20


@dataclass(frozen=True)
class LinearHead:
    """Maps embeddings to logits.

    Attributes:
        kernel, bias: The `(width, classes)` and `(classes,)` weights, with the centring folded in.
        centre: The mean training embedding. Only a later fit that stays near this head needs it.
    """

    kernel: np.ndarray
    bias: np.ndarray
    centre: np.ndarray

    def logits(self, vectors: np.ndarray) -> np.ndarray:
        """The `(rows, classes)` logits of `(rows, width)` embeddings."""
        return vectors @ self.kernel + self.bias


def fit_head(
    vectors: np.ndarray,
    targets: Any,
    num_classes: int,
    weights: np.ndarray | None = None,
    multi_label: bool = False,
    near: LinearHead | None = None,
) -> LinearHead:
    """Fits a head. The same arguments give the same head.

    Args:
        vectors: The `(rows, width)` embeddings.
        targets: A class index for each row, or a dense or sparse `(rows, classes)` matrix of probabilities.
        num_classes: The number of classes, including those that no row has.
        weights: How many rows each row counts for. The default is 1.
        multi_label: Give each class a sigmoid of its own instead of a shared softmax.
        near: An earlier head for the same classes. The penalty then falls on the change from its weights.
    """
    rows = len(vectors)
    weights = np.ones(rows, np.float32) if weights is None else np.asarray(weights, np.float32)
    if np.ndim(targets) == 1:
        targets = scipy.sparse.csr_array((np.ones(rows), (np.arange(rows), targets)), (rows, num_classes))
    centre = near.centre if near else (weights @ vectors / weights.sum()).astype(np.float32)
    features, directions = _principal_features(vectors - centre, weights)
    constant = CONSTANT_FEATURE_NEAR_EARLIER if near else CONSTANT_FEATURE
    features = np.column_stack([features, np.full(rows, constant, np.float32)])

    solution = _minimize(features, targets, weights, multi_label, near.logits(vectors) if near else None)
    kernel = directions @ solution[:-1]
    bias = constant * solution[-1] - centre @ kernel
    return LinearHead(kernel + near.kernel, bias + near.bias, centre) if near else LinearHead(kernel, bias, centre)


def _principal_features(centred: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows along their principal directions, with a mean squared length of 1, and the matrix that maps them so.

    Such features are uncorrelated, so that scaling each one lets L-BFGS converge in a few dozen steps.
    """
    weighted = centred * np.sqrt(weights / weights.sum())[:, None]
    if len(centred) < centred.shape[1]:
        directions = np.linalg.svd(weighted, full_matrices=False).Vh.T
    else:
        directions = np.linalg.eigh(weighted.T @ weighted).eigenvectors
    directions = directions / max(np.linalg.norm(weighted), np.float32(1e-3))
    return centred @ directions, directions


def _minimize(
    features: np.ndarray, targets: Any, weights: np.ndarray, multi_label: bool, offsets: np.ndarray | None
) -> np.ndarray:
    """The `(features, classes)` weights with the least penalised cross-entropy, their logits added to `offsets`."""
    rows, classes = targets.shape
    energy = np.einsum("r,rf,rf->f", weights, features, features)
    step_sizes = (energy * CURVATURE / classes + PENALTY)[:, None] ** -0.5
    # The loss is each row's log-normaliser less its target's logit, and the latter is linear in the weights.
    target_sums = np.asarray(targets.T @ (features * weights[:, None]), np.float32).T
    chunk = max(LOGITS_PER_CHUNK // classes, 1)

    def loss_and_gradient(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        solution = scaled.reshape(-1, classes).astype(np.float32) * step_sizes
        loss = np.sum(solution * (PENALTY / 2 * solution - target_sums), dtype=np.float64)
        gradient = PENALTY * solution - target_sums
        for start in range(0, rows, chunk):
            part = slice(start, start + chunk)
            logits = features[part] @ solution + (0 if offsets is None else offsets[part])
            normalizers, probabilities = _sigmoid(logits) if multi_label else _softmax(logits)
            loss += weights[part] @ normalizers.astype(np.float64)
            gradient += features[part].T @ (probabilities * weights[part, None])
        return float(loss), (gradient * step_sizes).ravel().astype(np.float64)

    options = {"maxiter": MAX_ITERATIONS, "ftol": TOLERANCE, "maxcor": 5}
    start = np.zeros(target_sums.size)
    best = scipy.optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options).x
    return best.reshape(-1, classes).astype(np.float32) * step_sizes


def _softmax(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's log-normaliser, and its probabilities."""
    highest = logits.max(axis=1, keepdims=True)
    powers = np.exp(logits - highest)
    totals = powers.sum(axis=1, keepdims=True)
    return (highest + np.log(totals))[:, 0], powers / totals


def _sigmoid(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `_softmax`, for classes that are independent."""
    return np.logaddexp(0, logits).sum(axis=1), expit(logits)
