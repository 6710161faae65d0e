"""Changes an n-gram branch as little as new rows need, where its earlier rows are not at hand to fit it afresh."""

import numpy as np
from scipy.optimize import minimize

from keras_mvn.data.labels import class_positions
from keras_mvn.training.blend import cross_entropy, to_probabilities
from keras_mvn.training.ngram_fit import NgramFit, common_keys, count_ngrams, unit_rows
from keras_mvn.training.training_data import TrainingData

# The branch supplies about half of a model's logits, so on its own it is judged at twice its strength.
ALONE = 2.0
STIFFNESS = 0.1
MOST_STEPS = 40


def update_ngrams(data: TrainingData, rows: np.ndarray) -> NgramFit:
    """Real rows are fitted to their labels, and invented ones to what the branch said of them before."""
    assert data.start is not None and data.start.model.ngrams is not None
    old, places = data.start.model.ngrams, class_positions(data.start.classes, data.classes)
    keys = np.union1d(old.keys, common_keys(data, rows))
    kept, old_table = np.searchsorted(keys, old.keys), old.table.numpy()[1:]
    scales = np.full(len(keys), np.median(np.sqrt(old_table[:, -1])))
    scales[kept] = np.sqrt(old_table[:, -1])
    # A new class starts as the mean of the others, which for any one text is a class that does not apply.
    table, bias = np.zeros((len(keys), data.num_classes)), np.full(data.num_classes, old.bias.numpy().mean())
    table[kept] = old_table[:, :-1].mean(axis=1, keepdims=True)
    table[np.ix_(kept, places)], bias[places] = old_table[:, :-1], old.bias.numpy()

    features = unit_rows(count_ngrams(data, rows, keys), scales, old.once)
    before, targets = ALONE * (features @ table + bias), data.targets[rows].toarray()
    invented = np.ix_(data.invented[rows], places)
    targets[invented] = to_probabilities(before[invented], data.multi_label)
    met = np.flatnonzero(features.getnnz(axis=0))
    features, weights = features[:, met].multiply(scales[met]).tocsr().astype(np.float32), data.weights[rows]
    before = before.astype(np.float32)

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        change = flat.reshape(len(met), -1).astype(np.float32)
        losses, probabilities = cross_entropy(before + ALONE * (features @ change), targets, data.multi_label)
        slope = ALONE * (features.T @ ((probabilities - targets) * weights[:, None]))
        return losses.astype(float) @ weights + STIFFNESS * flat @ flat, slope.ravel() + 2 * STIFFNESS * flat

    limits = {"maxiter": MOST_STEPS, "maxcor": 4}
    best = minimize(objective, np.zeros(len(met) * data.num_classes), jac=True, method="L-BFGS-B", options=limits).x
    table[met] += scales[met, None] * best.reshape(len(met), -1)
    # The whole branch takes the machine's place in the blend, and naive Bayes's stays empty.
    shares = np.array([1 / data.start.report.blend[1], 0])
    return NgramFit(keys, scales, old.once, np.multiply.outer(shares, table), np.outer(shares, bias))
