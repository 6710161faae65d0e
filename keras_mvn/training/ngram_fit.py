"""Fits the n-gram branch: a linear support-vector machine on n-grams scaled by rarity and by class evidence."""

import warnings

import numpy as np
import tensorflow as tf
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from keras_mvn.layers.ngram_branch import NO_TOKEN, NgramBranch, ngram_keys
from keras_mvn.text.vocabulary import MIN_TEXTS
from keras_mvn.training.preparation import TrainingData

# More text than this is fitted a share at a time and the fits are averaged, so memory stays flat.
TOKENS_PER_SHARE = 8_000_000
MAX_BYTES = 16_000_000
BYTES_PER_KEY = 11
PAIR_SCALE = 0.75
EVIDENCE_POWER = 0.75

_keys = tf.function(ngram_keys, input_signature=[tf.TensorSpec([None, None], tf.int32)], autograph=False)


def fit_ngrams(data: TrainingData, rows: np.ndarray, seed: int) -> NgramBranch:
    rows = np.random.default_rng(seed).permutation(rows)
    rows = rows[np.argsort(data.labels[rows], kind="stable")]  # Dealing them out then gives each share every class.
    count = int(data.corpus.lengths[rows].sum()) // TOKENS_PER_SHARE + 1
    shares = [rows[start::count] for start in range(count)]

    keys, presence = _presence(data, shares[0])
    kept, scales = _choose_ngrams(keys, presence, data.labels[shares[0]], data.num_classes)
    keys, presence = keys[kept], presence[:, kept]
    total = _fit_share(presence, scales, data, shares[0], seed)
    for share in shares[1:]:
        total += _fit_share(_presence(data, share, keys)[1], scales, data, share, seed)

    table = np.column_stack([total[:-1] * scales[:, None] / count, scales**2])
    branch = NgramBranch(keys, data.num_classes, name="ngrams")
    # Rounded to float16, the weights are saved in half the space.
    branch.set_weights([np.pad(table, ((1, 0), (0, 0))).astype(np.float16), total[-1] / count])
    return branch


def _presence(
    data: TrainingData, rows: np.ndarray, known: np.ndarray | None = None
) -> tuple[np.ndarray, sparse.csr_matrix]:
    """Sorted n-gram keys, and a matrix of which rows have which."""
    keys, texts = [], []
    for positions, ids in data.corpus.scoring_batches(rows):
        batch_keys, batch_texts = _keys(ids)
        keys.append(batch_keys.numpy())
        texts.append(positions.astype(np.int32)[batch_texts.numpy()])
    met, columns = (part.numpy() for part in tf.unique(np.concatenate(keys)))
    known = np.sort(met) if known is None else known
    places = np.searchsorted(known, met).clip(max=len(known) - 1).astype(np.int32)
    found = (known[places] == met)[columns]
    cells = np.concatenate(texts)[found], places[columns[found]]
    return known, sparse.csr_matrix((np.ones(found.sum(), bool), cells), (len(rows), len(known)))


def _choose_ngrams(
    keys: np.ndarray, presence: sparse.csr_matrix, labels: np.ndarray, num_classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """The columns worth their bytes, and their scales."""
    texts_with = presence.getnnz(axis=0)
    is_pair = keys >> 32 != NO_TOKEN
    common = np.flatnonzero(~is_pair | (texts_with >= MIN_TEXTS))
    rarity = np.log((1 + len(labels)) / (1 + texts_with[common])) + 1
    evidence = _class_evidence(presence[:, common], labels, num_classes)
    scales = rarity * evidence**EVIDENCE_POWER * np.where(is_pair[common], PAIR_SCALE, 1)
    budget = MAX_BYTES // (2 * (num_classes + 1) + BYTES_PER_KEY)
    best = np.sort(np.argsort(-texts_with[common] * scales**2, kind="stable")[:budget])
    return common[best], scales[best] / scales.mean()


def _class_evidence(presence: sparse.csr_matrix, labels: np.ndarray, num_classes: int) -> np.ndarray:
    """Each n-gram's largest naive-Bayes log ratio of one class against the rest, in either direction."""
    membership = sparse.csr_matrix((np.ones(len(labels)), (labels, np.arange(len(labels)))), (num_classes, len(labels)))
    counts = membership @ presence
    totals = presence.getnnz(axis=0)
    evidence = np.full(presence.shape[1], 1e-3)
    for label in np.unique(labels):
        inside = counts[label].toarray()[0] + 1
        outside = totals - inside + 2
        evidence = np.maximum(evidence, np.abs(np.log(inside / outside * (outside.sum() / inside.sum()))))
    return evidence


def _fit_share(
    presence: sparse.csr_matrix, scales: np.ndarray, data: TrainingData, rows: np.ndarray, seed: int
) -> np.ndarray:
    """A column of weights for each class, with the biases as the last row."""
    features = sparse.csr_matrix((scales[presence.indices], presence.indices, presence.indptr), presence.shape)
    weights = np.zeros((len(scales) + 1, data.num_classes))
    weights[-1] = -1  # The score of a class that these rows lack.
    if len(np.unique(data.labels[rows])) < 2:
        return weights
    machine = LinearSVC(C=0.5, dual=True, tol=0.1, random_state=seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        machine.fit(normalize(features, copy=False), data.labels[rows], data.weights[rows])
    fitted = np.vstack([machine.coef_.T, machine.intercept_])
    weights[:, machine.classes_] = np.hstack([-fitted, fitted]) if len(machine.classes_) == 2 else fitted
    return weights
