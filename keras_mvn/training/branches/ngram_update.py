"""Changes an n-gram branch as little as new rows need, where its earlier rows are not at hand to fit it afresh."""

import numpy as np
from scipy.optimize import minimize

from keras_mvn.data.labels import class_positions
from keras_mvn.training.blend import cross_entropy, to_probabilities
from keras_mvn.training.branches.ngram_counts import common_keys, count_ngrams, unit_rows
from keras_mvn.training.branches.ngram_fit import NgramFit
from keras_mvn.training.job import Job
from keras_mvn.training.rows import Origin

UPDATED = "updated_ngrams"
# The branch supplies about half of a model's logits, so on its own it is judged at twice its strength.
ALONE = 2.0
STIFFNESS = 0.1  # The penalty on the squared change.
MOST_STEPS = 40


def update_ngrams(job: Job, chosen: np.ndarray) -> NgramFit:
    """Real rows are fitted to their labels, and generated ones to what the branch said of them before."""
    assert job.start is not None and job.start.model.ngrams is not None
    rows, old = job.rows, job.start.model.ngrams
    places, keys = class_positions(job.start.classes, rows.classes), np.union1d(old.keys, common_keys(job, chosen))
    kept, old_table = np.searchsorted(keys, old.keys), old.table.numpy()[1:]
    scales = np.full(len(keys), np.median(np.sqrt(old_table[:, -1])))
    scales[kept] = np.sqrt(old_table[:, -1])
    # A new class starts as the mean of the others, which for any one text is a class that does not apply.
    table, bias = np.zeros((len(keys), rows.num_classes)), np.full(rows.num_classes, old.bias.numpy().mean())
    table[kept] = old_table[:, :-1].mean(axis=1, keepdims=True)
    table[np.ix_(kept, places)], bias[places] = old_table[:, :-1], old.bias.numpy()

    features = unit_rows(count_ngrams(job.corpus, chosen, keys), scales, old.once)
    before, targets = ALONE * (features @ table + bias), rows.targets[chosen].toarray()
    generated = np.ix_(rows.origins[chosen] == Origin.GENERATED, places)
    targets[generated] = to_probabilities(before[generated], rows.multi_label)
    met = np.flatnonzero(features.getnnz(axis=0))
    features, weights = features[:, met].multiply(scales[met]).tocsr().astype(np.float32), rows.weights[chosen]
    before = before.astype(np.float32)

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        change = flat.reshape(len(met), -1).astype(np.float32)
        losses, probabilities = cross_entropy(before + ALONE * (features @ change), targets, rows.multi_label)
        slope = ALONE * (features.T @ ((probabilities - targets) * weights[:, None]))
        return losses.astype(float) @ weights + STIFFNESS * flat @ flat, slope.ravel() + 2 * STIFFNESS * flat

    limits = {"maxiter": MOST_STEPS, "maxcor": 4}
    best = minimize(objective, np.zeros(len(met) * rows.num_classes), jac=True, method="L-BFGS-B", options=limits).x
    table[met] += scales[met, None] * best.reshape(len(met), -1)
    return NgramFit(keys, scales, old.once, {UPDATED: np.vstack([table, bias])})
