"""Fits the n-gram branch: a support-vector machine and naive Bayes, on n-grams scaled by rarity and class evidence."""

import re
import unicodedata
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC

from keras_mvn.layers.ngram_branch import NgramBranch, pair_keys
from keras_mvn.text.vocabulary import MIN_TEXTS
from keras_mvn.training.training_data import TrainingData

# More text than this is fitted a share at a time and the fits are averaged, so memory stays flat.
TOKENS_PER_SHARE = 8_000_000
MAX_BYTES = 16_000_000
BYTES_PER_KEY = 11
# Above this mean number of tokens, repeats within a text are common enough to mislead.
LONG_TEXT = 64
PAIR_SCALE = 0.75
LETTER_PAIR_SCALE = 1.2
EVIDENCE_POWER = 0.5
BAYES_SMOOTHING = 0.3
MEANING_SCALE = 0.8
# With more tokens than this, the words that matter have been seen, and the network knows their meaning.
MOST_TOKENS_FOR_MEANING = 400_000
# Rows times classes. Past this, the dense features would take minutes to fit.
MOST_SCORES_FOR_MEANING = 2_000_000
# Added to a teacher's probabilities before their logarithm, so that the unlikely classes do not dominate.
PROBABILITY_FLOOR = 1e-3


@dataclass(frozen=True)
class _Features:
    """The kept n-grams. `expansion` maps each to the machine's features: itself, scaled, and perhaps its meaning."""

    keys: np.ndarray
    scales: np.ndarray
    expansion: sparse.csr_matrix


@dataclass(frozen=True)
class NgramFit:
    """The classifiers are linear in the same n-grams, so any mixture of them is one table.

    Attributes:
        tables, biases: Those of the machine, of naive Bayes and, under a teacher, of a regression on its answers.
    """

    keys: np.ndarray
    scales: np.ndarray
    once: bool
    tables: np.ndarray
    biases: np.ndarray

    def branch(self, *mixture: float) -> NgramBranch:
        table = np.column_stack([np.tensordot(mixture, self.tables, 1), self.scales**2])
        branch = NgramBranch(self.keys, self.biases.shape[1], self.once, name="ngrams")
        # Rounded to float16, the weights are saved in half the space.
        branch.set_weights([np.pad(table, ((1, 0), (0, 0))).astype(np.float16), mixture @ self.biases])
        return branch


def fit_ngrams(data: TrainingData, rows: np.ndarray, seed: int) -> NgramFit:
    # The machine takes no soft targets, and a teacher's likeliest label for an altered text is often wrong.
    rows = np.random.default_rng(seed).permutation(rows[~data.invented[rows]] if data.teacher else rows)
    rows = rows[np.argsort(data.labels[rows], kind="stable")]  # Dealing them out then gives each share every class.
    tokens = int(data.corpus.lengths[rows].sum())
    count, once = tokens // TOKENS_PER_SHARE + 1, bool(data.corpus.lengths.mean() > LONG_TEXT)
    shares = [rows[start::count] for start in range(count)]
    is_small = tokens <= MOST_TOKENS_FOR_MEANING and len(rows) * data.num_classes <= MOST_SCORES_FOR_MEANING
    vectors = data.reader.vectors if data.reader.pretrained and is_small else None

    keys = np.union1d(common_keys(data, shares[0]), np.arange(1, 0 if vectors is None else len(vectors)))
    counts = count_ngrams(data, shares[0], keys)
    kept, features = _choose_features(keys, counts.astype(bool), _memberships(data, shares[0]), data, vectors)
    weights = np.zeros((features.expansion.shape[1] + 1, data.num_classes))
    class_totals = np.zeros((len(kept), data.num_classes))
    imitation = np.zeros((len(kept) + 1, data.num_classes))
    for index, share in enumerate(shares):
        counts = count_ngrams(data, share, features.keys) if index else counts[:, kept]
        texts = unit_rows(counts, features.scales, once)
        class_totals += (texts.T @ _memberships(data, share).multiply(data.weights[share, None])).toarray()
        weights += _fit_machines(texts @ features.expansion, data, share, seed) / count
        if data.has_soft_labels:
            imitation += _regress_on_teacher(texts @ sparse.diags(features.scales), data, share) / count
    bayes = features.scales[:, None] * _complement_bayes(features.scales[:, None] * class_totals)
    parts = [(features.expansion @ weights[:-1], weights[-1]), (bayes, np.zeros(data.num_classes))]
    if data.has_soft_labels:
        parts.append((features.scales[:, None] * imitation[:-1], imitation[-1]))
    return NgramFit(features.keys, features.scales, once, *map(np.stack, zip(*parts, strict=True)))


def unit_rows(counts: sparse.csr_matrix, scales: np.ndarray, once: bool) -> sparse.csr_matrix:
    """Each text's counts, divided as `NgramBranch` divides its scores."""
    counts = counts.astype(bool) if once else counts
    return sparse.diags(1 / np.sqrt(counts @ scales**2).clip(min=1e-6)) @ counts


def _memberships(data: TrainingData, rows: np.ndarray) -> sparse.csr_matrix:
    """A 1 for each label of each row. Of a teacher's probabilities, only the verdict counts."""
    if data.multi_label:
        return (data.targets[rows] >= 0.5).astype(np.float64)
    cells = np.arange(len(rows)), data.labels[rows]
    return sparse.csr_matrix((np.ones(len(rows)), cells), (len(rows), data.num_classes))


def _ngram_batches(data: TrainingData, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, sparse.csr_matrix]]:
    """For each batch: its positions in `rows`, its distinct keys, and how often each of its texts has each."""
    for positions, ids in data.corpus.scoring_batches(rows):
        real = ids != 0
        keys, columns = np.unique(np.concatenate([ids[real], pair_keys(ids).numpy()[real]]), return_inverse=True)
        cells = np.tile(real.nonzero()[0], 2), columns
        yield positions, keys, sparse.csr_matrix((np.ones(len(columns), np.float32), cells), (len(ids), len(keys)))


def common_keys(data: TrainingData, rows: np.ndarray) -> np.ndarray:
    """The tokens of these rows, and the pairs that enough distinct texts have. Invented texts do not count."""
    rows = rows[~data.invented[rows]]
    _, distinct = np.unique(data.fingerprints[rows], return_index=True)
    batches = _ngram_batches(data, rows[distinct])
    met = np.concatenate([keys.repeat(counts.getnnz(axis=0).clip(max=MIN_TEXTS)) for _, keys, counts in batches])
    keys, texts_with = np.unique(met, return_counts=True)
    keys = keys[(keys < 2**32) | (texts_with >= MIN_TEXTS)]
    if data.reader.transformer is None:
        return keys
    # An encoder's tokeniser hides no private data, and pairs of its tokens could spell some out.
    private = np.array([bool(re.search(r"[\d@]", token)) for token in data.tokenizer.get_vocabulary()])
    return keys[(keys < 2**32) | ~(private[keys % 2**32] | private[(keys >> 32) - 1])]


def count_ngrams(data: TrainingData, rows: np.ndarray, known: np.ndarray) -> sparse.csr_matrix:
    """How often each of `rows` has each of the `known` keys."""
    order, blocks = [], []
    for positions, keys, counts in _ngram_batches(data, rows):
        places = np.searchsorted(known, keys).clip(max=len(known) - 1)
        found = known[places] == keys
        kept = counts[:, found]
        order.append(positions)
        blocks.append(
            sparse.csr_matrix((kept.data, places[found][kept.indices], kept.indptr), (len(positions), len(known)))
        )
    return sparse.vstack(blocks, format="csr")[np.argsort(np.concatenate(order))]


def _choose_features(
    keys: np.ndarray,
    presence: sparse.csr_matrix,
    members: sparse.csr_matrix,
    data: TrainingData,
    vectors: np.ndarray | None,
) -> tuple[np.ndarray, _Features]:
    """The columns worth their bytes, and their features."""
    texts_with = presence.getnnz(axis=0)
    rarity = np.log((1 + members.shape[0]) / (1 + texts_with)) + 1
    scales = rarity * _class_evidence(presence, members) ** EVIDENCE_POWER
    scales *= np.where(
        keys < 2**32, 1, np.where(_is_caseless_letter(data)[keys % 2**32], LETTER_PAIR_SCALE, PAIR_SCALE)
    )
    rarity, scales = (values / np.average(values, weights=texts_with) for values in (rarity, scales))

    budget = MAX_BYTES // (2 * (data.num_classes + 1) + BYTES_PER_KEY)
    best = np.sort(np.argsort(-texts_with * scales**2, kind="stable")[:budget])
    expansion = sparse.diags(scales[best], format="csr")
    if vectors is not None:
        expansion = sparse.hstack([expansion, _meanings(keys[best], rarity[best], vectors)], format="csr")
    return best, _Features(keys[best], scales[best], expansion)


def _is_caseless_letter(data: TrainingData) -> np.ndarray:
    """For each token, whether it is one letter of a script such as Chinese, where a pair is often a whole word."""
    return np.array([len(t) == 1 and unicodedata.category(t) == "Lo" for t in data.tokenizer.get_vocabulary()])


def _meanings(keys: np.ndarray, rarity: np.ndarray, vectors: np.ndarray) -> sparse.csr_matrix:
    """Pretrained vectors as further features of the tokens, so that what is learnt of one carries over to its kin."""
    is_token = keys < 2**32
    scale = rarity[is_token, None] * (MEANING_SCALE / np.linalg.norm(vectors, axis=1).mean())
    meanings = sparse.csr_matrix(vectors[keys[is_token]] * scale.astype(np.float32))
    meanings.resize(len(keys), vectors.shape[1])  # Pairs come last, and have none.
    return meanings


def _class_evidence(presence: sparse.csr_matrix, members: sparse.csr_matrix) -> np.ndarray:
    """Each n-gram's largest naive-Bayes log ratio of one class against the rest, in either direction."""
    counts = members.T.tocsr() @ presence
    totals = presence.getnnz(axis=0)
    evidence = np.full(presence.shape[1], 1e-3)
    for label in np.unique(members.indices):
        inside = counts[label].toarray()[0] + 1
        outside = totals - inside + 2
        odds = outside[totals > 0].sum() / inside[totals > 0].sum()
        evidence = np.maximum(evidence, np.abs(np.log(inside / outside * odds)))
    return evidence


def _complement_bayes(class_totals: np.ndarray) -> np.ndarray:
    """An n-gram speaks for a class as far as the other classes lack it (Rennie et al., 2003)."""
    totals = class_totals.sum(axis=1, keepdims=True)
    elsewhere = (totals - class_totals + BAYES_SMOOTHING) * (totals > 0)
    logs = np.log(elsewhere / elsewhere.sum(axis=0), out=np.zeros_like(elsewhere), where=totals > 0)
    return logs.mean(axis=1, keepdims=True) - logs


def _regress_on_teacher(features: sparse.csr_matrix, data: TrainingData, rows: np.ndarray) -> np.ndarray:
    """Log-probabilities also say how sure the teacher is, and which class comes second. The biases are the last row."""
    ridge, columns = Ridge(solver="sparse_cg", tol=0.01), []
    for probabilities in data.targets[rows].T.tocsr():  # A class at a time, so that memory stays flat.
        ridge.fit(features, np.log1p(probabilities.toarray()[0] / PROBABILITY_FLOOR), data.weights[rows])
        columns.append(np.append(ridge.coef_, ridge.intercept_))
    return np.column_stack(columns)


def _fit_machines(features: sparse.csr_matrix, data: TrainingData, rows: np.ndarray, seed: int) -> np.ndarray:
    """A column of weights for each class against the rest, with the biases as the last row."""
    if not data.multi_label:
        return _fit_machine(features, data.labels[rows], data.num_classes, data.weights[rows], seed)
    columns = (column.toarray()[0].astype(int) for column in _memberships(data, rows).T.tocsr())
    return np.column_stack([_fit_machine(features, labels, 2, data.weights[rows], seed)[:, 1] for labels in columns])


def _fit_machine(
    features: sparse.csr_matrix, labels: np.ndarray, num_classes: int, row_weights: np.ndarray, seed: int
) -> np.ndarray:
    weights = np.zeros((features.shape[1] + 1, num_classes))
    weights[-1] = -1  # The score of a class that these rows lack.
    if len(np.unique(labels)) < 2:
        weights[-1, labels[0]] = 1
        return weights
    machine = LinearSVC(C=0.5, dual=True, tol=0.1, random_state=seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        machine.fit(features, labels, row_weights)
    fitted = np.vstack([machine.coef_.T, machine.intercept_])
    weights[:, machine.classes_] = np.hstack([-fitted, fitted]) if len(machine.classes_) == 2 else fitted
    return weights
