"""Which tokens and token pairs a model may keep, and how often each text has them."""

import numpy as np
from scipy import sparse

from keras_mvn.layers.ngram_keys import START, pack_pairs, unpack
from keras_mvn.text.near_copies import QUOTE_MARK, count_texts, is_quoted
from keras_mvn.text.vocabulary import MIN_TEXTS
from keras_mvn.training.corpus import Corpus
from keras_mvn.training.job import Job
from keras_mvn.training.rows import Origin

TOKENS_AT_ONCE = 1_000_000


def common_keys(job: Job, rows: np.ndarray) -> np.ndarray:
    """The tokens of these rows, and the pairs that enough real texts have of their own accord.

    Near copies count as one text, and a quoted passage does not count again. Pairs could otherwise spell out a secret.
    """
    corpus, rows = job.corpus, np.sort(rows[job.rows.origins[rows] != Origin.GENERATED])
    ids, lengths = corpus.joined(rows), corpus.lengths[rows]
    quoted = is_quoted(
        ids, lengths, np.array([token == QUOTE_MARK for token in corpus.tokenizer.get_vocabulary()])[ids]
    )
    keys, columns = np.unique(_pairs(ids, lengths), return_inverse=True)
    families = np.unique(job.rows.families[rows], return_inverse=True)[1].repeat(lengths)
    texts_with = count_texts(columns, len(keys), families, quoted | np.roll(quoted, 1))
    is_private = job.reader.private_tokens()
    first, second = unpack(keys)
    return np.union1d(ids, keys[(texts_with >= MIN_TEXTS) & ~is_private[first] & ~is_private[second]])


def count_ngrams(corpus: Corpus, rows: np.ndarray, known: np.ndarray) -> sparse.csr_matrix:
    """How often each of `rows` has each of the `known` keys, which are in ascending order."""
    blocks = []
    for part in np.array_split(rows, corpus.lengths[rows].sum() // TOKENS_AT_ONCE + 1):
        ids, lengths = corpus.joined(part), corpus.lengths[part]
        keys, occurrences = np.unique(np.concatenate([ids, _pairs(ids, lengths)]), return_inverse=True)
        places = np.searchsorted(known, keys).clip(max=len(known) - 1)
        found = (known[places] == keys)[occurrences]
        cells = np.tile(np.arange(len(part)).repeat(lengths), 2)[found], places[occurrences[found]]
        blocks.append(sparse.csr_matrix((np.ones(found.sum(), np.float32), cells), (len(part), len(known))))
    return sparse.vstack(blocks, format="csr")


def unit_rows(counts: sparse.csr_matrix, scales: np.ndarray, once: bool) -> sparse.csr_matrix:
    """Each text's counts, divided as `NgramBranch` divides its scores."""
    counts = counts.astype(bool) if once else counts
    return sparse.diags(1 / np.sqrt(counts @ scales**2).clip(min=1e-6)) @ counts


def _pairs(ids: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The key of the pair that ends at each of several texts' ids."""
    before = np.roll(ids, 1).astype(np.int64)
    before[(lengths.cumsum() - lengths)[lengths > 0]] = START
    return pack_pairs(before, ids)
