"""Logistic regression on a frozen encoder's embeddings."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.optimize
import scipy.sparse
from scipy.special import expit
from sklearn.preprocessing import normalize

from keras_mvn.data import limits

# The L2 penalty on the summed loss is 1 where this share of the embeddings' variance lies between the classes, and
# falls with the square of that share.
SEPARATION_AT_PENALTY_1 = 0.07
LEAST_PENALTY, MOST_PENALTY = 0.07, 3.0
# With many classes each has few of the rows, and a stronger penalty would leave only the classes' frequencies.
MOST_PENALTY_TIMES_CLASSES = 15.0
PENALTY_NEAR_EARLIER = 0.2
# Weighting the layers and whitening both help most with many classes. With this many they have half their strength.
CLASSES_AT_HALF_STRENGTH = 20
# At full strength, a layer's weight is its separation to this power, and whitening adds this many times the mean
# variance to that of each direction, so that it damps only the largest.
LAYER_POWER, SHRINKAGE = 2.5, 3.0
# The bias is the weight of a constant feature. A small one keeps a few corrections from shifting every text's scores.
CONSTANT_FEATURE, CONSTANT_FEATURE_NEAR_EARLIER = 1.0, 0.1
# About the second derivative of a row's loss near the optimum, summed over the classes.
CURVATURE = 0.3
# With very many classes, the logits are about this multiple of a text's cosine with each class.
COSINE_SCALE = 20.0
MAX_ITERATIONS, TOLERANCE = 60, 1e-4
LOGITS_PER_CHUNK = 2**20
TINY = np.float32(1e-9)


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
    layers: int = 1,
) -> LinearHead:
    """Fits a head. The same arguments give the same head.

    Args:
        vectors: The `(rows, width)` embeddings.
        targets: A class index for each row, or a dense or sparse `(rows, classes)` matrix of probabilities.
        num_classes: The number of classes, including those that no row has.
        weights: How many rows each row counts for. The default is 1.
        multi_label: Give each class a sigmoid of its own instead of a shared softmax.
        near: An earlier head for the same classes. The penalty then falls on the change from its weights.
        layers: How many equal parts an embedding has, each pooled from one of the encoder's layers.
    """
    rows = len(vectors)
    weights = np.ones(rows, np.float32) if weights is None else np.asarray(weights, np.float32)
    if np.ndim(targets) == 1:
        targets = scipy.sparse.csr_array((np.ones(rows), (np.arange(rows), targets)), (rows, num_classes))
    targets = (scipy.sparse.csr_array if scipy.sparse.issparse(targets) else np.asarray)(targets, dtype=np.float32)
    centre = near.centre if near else (weights @ vectors / weights.sum()).astype(np.float32)
    centred = vectors - centre
    if near:
        projection, penalty = np.eye(len(centre), dtype=np.float32), PENALTY_NEAR_EARLIER
    else:
        projection, penalty = _class_geometry(centred, targets, weights, layers)

    # Uncorrelated features let L-BFGS converge in a few dozen steps. Their variances add up to 1.
    variances, axes = _principal_axes(centred @ projection, weights)
    projection = projection @ axes / np.sqrt(max(variances.sum(), TINY))
    if num_classes > limits.MANY_CLASSES and not (near or multi_label):
        # A discriminant analysis takes one pass over the rows, where each step of L-BFGS would take seconds.
        directions = normalize(targets.T @ (centred @ projection * weights[:, None]))
        kernel = (COSINE_SCALE * projection @ directions.T).astype(np.float16).astype(np.float32)  # Half the space.
        return LinearHead(kernel, -centre @ kernel, centre)
    constant = CONSTANT_FEATURE_NEAR_EARLIER if near else CONSTANT_FEATURE
    features = np.column_stack([centred @ projection, np.full(rows, constant, np.float32)])

    solution = _minimize(features, targets, weights, penalty, multi_label, near.logits(vectors) if near else None)
    kernel = projection @ solution[:-1]
    bias = constant * solution[-1] - centre @ kernel
    return LinearHead(kernel + near.kernel, bias + near.bias, centre) if near else LinearHead(kernel, bias, centre)


def _class_geometry(centred: np.ndarray, targets: Any, weights: np.ndarray, layers: int) -> tuple[np.ndarray, float]:
    """A matrix that favours the directions in which the classes differ, and the penalty that suits their distance.

    The matrix weights each layer's part by how well it separates the classes, and then damps the directions that vary
    most within a class. Classes that lie close together need a stronger penalty, or the head would fit noise.
    """
    shares = targets / np.maximum(targets.sum(axis=1), 1)[:, None]
    masses = shares.T @ weights
    averaging = shares * weights[:, None] / np.maximum(masses, TINY)
    means = averaging.T @ centred
    residuals = centred - shares @ means

    def by_layer(squares: np.ndarray) -> np.ndarray:
        return squares.reshape(layers, -1).sum(axis=1)

    rows, classes = len(centred), max(int(np.count_nonzero(masses)), 1)
    within = by_layer(weights @ residuals**2) / weights.sum() * rows / max(rows - classes, 1)
    # The mean of a few rows lies away from the centre by chance alone.
    by_chance = max((averaging**2).sum() / classes - np.sum((weights / weights.sum()) ** 2), 0)
    between = np.maximum(by_layer(np.sum(means**2, axis=0)) / classes - within * by_chance, TINY)
    strength = classes / (classes + CLASSES_AT_HALF_STRENGTH)
    gains = (between / (between + within)) ** (LAYER_POWER * strength)
    gains = np.repeat(gains / gains.max(), centred.shape[1] // layers).astype(np.float32)

    variances, axes = _principal_axes(residuals * gains, weights)
    floor = max(SHRINKAGE / strength * variances.sum() / centred.shape[1], TINY)
    damping = np.eye(len(gains), dtype=np.float32) + (axes * ((1 + variances / floor) ** -0.5 - 1)) @ axes.T
    separation = between.sum() / (between + within).sum()
    penalty = min(
        (SEPARATION_AT_PENALTY_1 / float(separation)) ** 2, MOST_PENALTY, MOST_PENALTY_TIMES_CLASSES / classes
    )
    return gains[:, None] * damping, max(penalty, LEAST_PENALTY)


def _principal_axes(rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean square of `rows` along each of their principal axes, and those axes as columns."""
    weighted = rows * np.sqrt(weights / weights.sum())[:, None]
    if len(rows) < rows.shape[1] // 2:
        _, lengths, axes = np.linalg.svd(weighted, full_matrices=False)
        return lengths**2, axes.T
    variances, axes = np.linalg.eigh(weighted.T @ weighted)
    return np.maximum(variances, 0), axes


def _minimize(
    features: np.ndarray,
    targets: Any,
    weights: np.ndarray,
    penalty: float,
    multi_label: bool,
    offsets: np.ndarray | None,
) -> np.ndarray:
    """The `(features, classes)` weights with the least penalised cross-entropy, their logits added to `offsets`."""
    rows, classes = targets.shape
    energy = np.einsum("r,rf,rf->f", weights, features, features)
    step_sizes = (energy * CURVATURE / classes + penalty)[:, None] ** -0.5
    # The loss is each row's log-normaliser less its target's logit, and the latter is linear in the weights.
    target_sums = np.asarray(targets.T @ (features * weights[:, None]), np.float32).T
    chunk = max(LOGITS_PER_CHUNK // classes, 1)

    def loss_and_gradient(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        solution = scaled.reshape(-1, classes).astype(np.float32) * step_sizes
        loss = np.sum(solution * (penalty / 2 * solution - target_sums), dtype=np.float64)
        gradient = penalty * solution - target_sums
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
