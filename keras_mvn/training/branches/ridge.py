"""Ridge regression from sparse features to many targets at once.

scikit-learn's solver for sparse features takes one target at a time, which is several times slower for many classes.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

TARGETS_AT_ONCE = 32  # So that memory does not grow with the number of classes.


def fit_ridge(
    features: sparse.csr_matrix, targets: sparse.csr_matrix, row_weights: np.ndarray, tolerance: float = 0.01
) -> np.ndarray:
    """A column of weights for each target, under a penalty of 1. The biases are the last row, and have no penalty."""
    features, targets, row_weights = features.astype(np.float32), targets.tocsc(), row_weights.astype(np.float32)
    roots, shares = np.sqrt(row_weights)[:, None], row_weights / row_weights.sum()
    centre = features.T @ shares

    def weights_of(dual: np.ndarray) -> np.ndarray:
        """Centring the features would make them dense, so the centre's part is taken off afterwards."""
        scaled = roots * dual.reshape(len(roots), -1)
        return features.T @ (scaled - shares[:, None] * scaled.sum(axis=0))

    def kernel(dual: np.ndarray) -> np.ndarray:
        scores = features @ weights_of(dual)
        return (roots * (scores - shares @ scores)).ravel() + dual

    columns = []
    for start in range(0, targets.shape[1], TARGETS_AT_ONCE):
        block = targets[:, start : start + TARGETS_AT_ONCE].toarray().astype(np.float32)
        means = shares @ block
        system = LinearOperator((block.size, block.size), kernel, dtype=np.float32)
        weights = weights_of(cg(system, (roots * (block - means)).ravel(), rtol=tolerance)[0])
        columns.append(np.vstack([weights, means - centre @ weights]))
    return np.hstack(columns)
