"""Logistic regression for very many classes, in which a feature has weights only for classes whose rows have it."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from keras_mvn.training.blend import to_probabilities

MOST_CLASSES_PER_FEATURE = 256
# The fit starts from this multiple of each text's cosine with each class's centroid.
STARTING_SCALE = 10.0
LEARNING_RATE, STARTING_SQUARES = 1.0, 1e-3

Batch = tuple[sparse.csr_matrix, sparse.csr_matrix, np.ndarray]  # Features, targets and row weights.


def starting_weights(features: sparse.csr_matrix, members: sparse.csr_matrix) -> sparse.csr_matrix:
    """The `(features, classes)` centroids, with only each feature's largest values."""
    cells = normalize(members.T @ features).T.tocoo()
    order = np.lexsort((-cells.data, cells.row))
    kept = order[np.arange(len(order)) - np.searchsorted(cells.row[order], cells.row[order]) < MOST_CLASSES_PER_FEATURE]
    values = STARTING_SCALE * cells.data[kept]
    return sparse.csr_matrix((values, (cells.row[kept], cells.col[kept])), cells.shape, dtype=np.float32)


def descend(weights: sparse.csr_matrix, bias: np.ndarray, batches: Iterable[Batch], multi_label: bool) -> None:
    """Lowers the cross-entropy by AdaGrad. It changes the values that `weights` has, in place, and adds none."""
    places = sparse.csr_matrix((np.arange(weights.nnz), weights.indices, weights.indptr), weights.shape)
    squares = np.full(weights.nnz, STARTING_SQUARES, np.float32)
    for features, targets, row_weights in batches:
        errors, wanted = to_probabilities((features @ weights).toarray() + bias, multi_label), targets.tocoo()
        errors[wanted.row, wanted.col] -= wanted.data
        cells = features.tocoo()
        used = places[cells.col].tocoo()  # For each cell of the features, the weights that it is multiplied by.
        slopes = errors.take((cells.row * len(bias))[used.row] + used.col)
        slopes *= (cells.data * row_weights[cells.row])[used.row]
        np.add.at(squares, used.data, slopes**2)
        np.subtract.at(weights.data, used.data, LEARNING_RATE * slopes / np.sqrt(squares[used.data]))
