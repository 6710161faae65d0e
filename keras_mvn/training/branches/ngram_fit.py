"""Fits the n-gram branch afresh: an SVM and naive Bayes, on n-grams scaled by their rarity and class evidence.

For very many classes their tables would be too large, and a sparse logistic regression takes their place.
"""

import unicodedata
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from keras_mvn.layers.ngram_branch import NgramBranch
from keras_mvn.layers.ngram_keys import is_pair, unpack
from keras_mvn.layers.sparse_ngram_branch import SparseNgramBranch
from keras_mvn.training.blend import Logits
from keras_mvn.training.branches.ngram_counts import common_keys, count_ngrams, unit_rows
from keras_mvn.training.branches.ridge import fit_ridge
from keras_mvn.training.branches.sparse_regression import MOST_CLASSES_PER_FEATURE, Batch, descend, starting_weights
from keras_mvn.training.corpus import Corpus
from keras_mvn.training.job import Job
from keras_mvn.training.rows import Origin, Rows

SVM, NAIVE_BAYES, RIDGE, REGRESSION = "svm", "naive_bayes", "ridge", "sparse_regression"

# More text than this is fitted a shard at a time and the fits are averaged, so that memory stays flat.
TOKENS_PER_SHARD = 8_000_000
MAX_BYTES = 16_000_000
BYTES_PER_KEY, BYTES_PER_WEIGHT, BYTES_PER_SPARSE_WEIGHT = 11, 2, 6
REGRESSION_EPOCHS, REGRESSION_BATCH_SIZE = 3, 128
# Above this mean number of tokens, repeats within a text are common enough to mislead, and an n-gram counts once.
LONG_TEXT = 64
PAIR_SCALE, LETTER_PAIR_SCALE = 0.75, 1.2
EVIDENCE_POWER = 0.5
BAYES_SMOOTHING = 0.3
# On little data the SVM also sees each token's pretrained embedding, so what it learns carries over to similar words.
EMBEDDING_SCALE = 0.8
MOST_TOKENS_FOR_EMBEDDINGS = 400_000
MOST_SCORES_FOR_EMBEDDINGS = 2_000_000  # Rows times classes. Past this, such dense features take minutes to fit.
# Added to a teacher's probabilities before their logarithm is taken, so that the unlikely classes do not dominate.
PROBABILITY_FLOOR = 1e-3


@dataclass(frozen=True)
class NgramFit:
    """Named classifiers that are linear in the same n-grams, so that any weighted sum of them is one table.

    Attributes:
        keys, scales: The n-grams in ascending order, and how much each adds to the norm of a text.
        once: Whether an n-gram counts once, however often a text has it.
        tables: For each classifier, a row of class weights for each n-gram, and then a row of biases.
    """

    keys: np.ndarray
    scales: np.ndarray
    once: bool
    tables: dict[str, np.ndarray]

    def logits(self, corpus: Corpus, rows: np.ndarray) -> Logits:
        texts = unit_rows(count_ngrams(corpus, rows, self.keys), self.scales, self.once)
        return {name: (texts @ table[:-1] + table[-1]).astype(np.float32) for name, table in self.tables.items()}

    def layer(self, weights: Mapping[str, float]) -> NgramBranch:
        blended = np.sum([weights[name] * table for name, table in self.tables.items()], axis=0)
        layer = NgramBranch(self.keys, blended.shape[1], self.once, name="ngrams")
        # Rounded to float16, the table is saved in half the space.
        layer.table.assign(np.pad(np.column_stack([blended[:-1], self.scales**2]), ((1, 0), (0, 0))).astype(np.float16))
        layer.bias.assign(blended[-1])
        return layer


@dataclass(frozen=True)
class SparseNgramFit(NgramFit):
    """One classifier, whose table is a sparse matrix."""

    tables: dict[str, sparse.csr_matrix]

    def logits(self, corpus: Corpus, rows: np.ndarray) -> Logits:
        texts, table = unit_rows(count_ngrams(corpus, rows, self.keys), self.scales, self.once), self.tables[REGRESSION]
        return {REGRESSION: (texts @ table[:-1]).astype(np.float32).toarray() + table[-1].toarray()}

    def layer(self, weights: Mapping[str, float]) -> NgramBranch:
        blended = weights[REGRESSION] * self.tables[REGRESSION]
        table = sparse.hstack([blended[:-1], self.scales[:, None] ** 2], format="csr")
        layer = SparseNgramBranch(self.keys, blended.shape[1], self.once, entries=table.nnz, name="ngrams")
        layer.table.assign(table.data[:, None].astype(np.float16))
        layer.columns.assign(table.indices)
        layer.starts.assign(np.pad(table.indptr, (1, 0)))
        layer.bias.assign(blended[-1].toarray()[0])
        return layer


def fit_ngrams(job: Job, chosen: np.ndarray) -> NgramFit:
    rows, corpus, seed = job.rows, job.corpus, job.settings.seed
    # The SVM takes no soft targets, and a teacher's likeliest label for a generated text is often wrong.
    chosen = np.random.default_rng(seed).permutation(chosen[rows.origins[chosen] != Origin.GENERATED])
    chosen = chosen[np.argsort(rows.labels[chosen], kind="stable")]  # Dealing them out gives each shard every class.
    tokens = int(corpus.lengths[chosen].sum())
    count, once = tokens // TOKENS_PER_SHARD + 1, bool(corpus.lengths.mean() > LONG_TEXT)
    shards = [chosen[start::count] for start in range(count)]
    is_small = tokens <= MOST_TOKENS_FOR_EMBEDDINGS and len(chosen) * rows.num_classes <= MOST_SCORES_FOR_EMBEDDINGS
    embeddings = job.reader.pretrained_table if is_small and not rows.has_many_classes else None

    keys = np.union1d(common_keys(job, shards[0]), np.arange(1, 0 if embeddings is None else len(embeddings)))
    counts = count_ngrams(corpus, shards[0], keys)
    kept, rarity, scales = _choose_ngrams(job, keys, counts.astype(bool), _memberships(rows, shards[0]))
    keys, counts = keys[kept], counts[:, kept]
    if rows.has_many_classes:
        return _fit_regression(job, shards, counts, keys, scales, once)

    svm = np.zeros((len(keys) + 1, rows.num_classes))
    class_totals, ridge = np.zeros((len(keys), rows.num_classes)), []
    for index, shard in enumerate(shards):
        texts = unit_rows(count_ngrams(corpus, shard, keys) if index else counts, scales, once)
        class_totals += (texts.T @ _memberships(rows, shard).multiply(rows.weights[shard, None])).toarray()
        features = scaled = texts @ sparse.diags(scales)
        if embeddings is not None:
            to_tokens = _token_weights(keys, rarity, embeddings)
            embedded = (texts @ to_tokens).astype(np.float32) @ embeddings
            features = sparse.hstack([features, sparse.csr_matrix(embedded)], format="csr")
        fitted = _fit_svms(features, rows, shard, seed) / count
        svm += np.vstack([scales[:, None] * fitted[: len(keys)], fitted[-1]])
        if embeddings is not None:
            svm[:-1] += to_tokens @ (embeddings @ fitted[len(keys) : -1].astype(np.float32))
        if rows.has_soft_labels:
            # Log-probabilities also say how sure a teacher is, and which class comes second.
            logs = (rows.targets[shard] / PROBABILITY_FLOOR).log1p()
            ridge.append(fit_ridge(scaled, logs, rows.weights[shard]))
    bayes = scales[:, None] * _complement_bayes(scales[:, None] * class_totals)
    tables = {SVM: svm, NAIVE_BAYES: np.pad(bayes, ((0, 1), (0, 0)))}
    if ridge:
        tables[RIDGE] = np.append(scales, 1)[:, None] * np.mean(ridge, axis=0)
    return NgramFit(keys, scales, once, {name: table.astype(np.float32) for name, table in tables.items()})


def _fit_regression(
    job: Job, shards: list[np.ndarray], counts: sparse.csr_matrix, keys: np.ndarray, scales: np.ndarray, once: bool
) -> SparseNgramFit:
    """`counts` are those of the first shard, which decides the classes that each n-gram has weights for."""
    rows, random, scaling = job.rows, np.random.default_rng(job.settings.seed), sparse.diags(scales)

    def features_of(counts: sparse.csr_matrix) -> sparse.csr_matrix:
        return (unit_rows(counts, scales, once) @ scaling).astype(np.float32)

    def batches() -> Iterator[Batch]:
        for shard in map(random.permutation, shards * REGRESSION_EPOCHS):
            features, targets = features_of(count_ngrams(job.corpus, shard, keys)), rows.targets[shard]
            for start in range(0, len(shard), REGRESSION_BATCH_SIZE):
                part = slice(start, start + REGRESSION_BATCH_SIZE)
                yield features[part], targets[part], rows.weights[shard[part]]

    members = _memberships(rows, shards[0])
    sizes = members.T @ rows.weights[shards[0]]
    weights, bias = (
        starting_weights(features_of(counts), members),
        np.log((sizes + 1) / len(shards[0]), dtype="float32"),
    )
    descend(weights, bias, batches(), rows.multi_label)
    table = sparse.vstack([scaling @ weights, bias[None]], format="csr", dtype=np.float32)
    return SparseNgramFit(keys, scales, once, {REGRESSION: table})


def _memberships(rows: Rows, chosen: np.ndarray) -> sparse.csr_matrix:
    """A 1 for each label of each row. Of a teacher's probabilities, only the likeliest label counts."""
    if rows.multi_label:
        return (rows.targets[chosen] >= 0.5).astype(np.float64)
    cells = np.arange(len(chosen)), rows.labels[chosen]
    return sparse.csr_matrix((np.ones(len(chosen)), cells), (len(chosen), rows.num_classes))


def _choose_ngrams(
    job: Job, keys: np.ndarray, presence: sparse.csr_matrix, members: sparse.csr_matrix
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The positions of the n-grams that are worth their bytes, with their inverse document frequencies and scales."""
    texts_with, is_sparse = presence.getnnz(axis=0), job.rows.has_many_classes
    rarity = np.log((1 + members.shape[0]) / (1 + texts_with)) + 1
    scales = rarity * (1 if is_sparse else _class_evidence(presence, members) ** EVIDENCE_POWER)
    # In a script such as Chinese, a pair of letters is often a whole word.
    is_letter = np.array(
        [len(t) == 1 and unicodedata.category(t) == "Lo" for t in job.reader.tokenizer.get_vocabulary()]
    )
    scales *= np.where(is_pair(keys), np.where(is_letter[unpack(keys)[1]], LETTER_PAIR_SCALE, PAIR_SCALE), 1)
    rarity, scales = (values / np.average(values, weights=texts_with) for values in (rarity, scales))

    sizes = np.full(len(keys), BYTES_PER_WEIGHT * (job.rows.num_classes + 1))
    if is_sparse:
        sizes = BYTES_PER_SPARSE_WEIGHT * ((members.T @ presence).getnnz(axis=0).clip(max=MOST_CLASSES_PER_FEATURE) + 1)
    order = np.argsort(-texts_with * scales**2, kind="stable")
    best = np.sort(order[np.cumsum(sizes[order] + BYTES_PER_KEY) <= MAX_BYTES])
    return best, rarity[best], scales[best]


def _token_weights(keys: np.ndarray, rarity: np.ndarray, embeddings: np.ndarray) -> sparse.csr_matrix:
    """How much of each token's embedding an n-gram adds to a text's features. A pair adds none."""
    tokens = np.flatnonzero(~is_pair(keys))
    scale = EMBEDDING_SCALE / np.sqrt(np.einsum("td,td->t", embeddings, embeddings)).mean()
    return sparse.csr_matrix((scale * rarity[tokens], (tokens, keys[tokens])), (len(keys), len(embeddings)))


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


def _fit_svms(features: sparse.csr_matrix, rows: Rows, chosen: np.ndarray, seed: int) -> np.ndarray:
    """A column of weights for each class against the rest, with the biases as the last row."""
    if not rows.multi_label:
        return _fit_svm(features, rows.labels[chosen], rows.num_classes, rows.weights[chosen], seed)
    columns = (column.toarray()[0].astype(int) for column in _memberships(rows, chosen).T.tocsr())
    return np.column_stack([_fit_svm(features, labels, 2, rows.weights[chosen], seed)[:, 1] for labels in columns])


def _fit_svm(
    features: sparse.csr_matrix, labels: np.ndarray, num_classes: int, row_weights: np.ndarray, seed: int
) -> np.ndarray:
    weights = np.zeros((features.shape[1] + 1, num_classes))
    weights[-1] = -1  # The score of a class that these rows lack.
    if len(np.unique(labels)) < 2:
        weights[-1, labels[0]] = 1
        return weights
    svm = LinearSVC(C=0.5, dual=True, tol=0.1, random_state=seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        svm.fit(features, labels, row_weights)
    fitted = np.vstack([svm.coef_.T, svm.intercept_])
    weights[:, svm.classes_] = np.hstack([-fitted, fitted]) if len(svm.classes_) == 2 else fitted
    return weights
