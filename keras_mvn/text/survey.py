"""A first pass over the training texts: their words, lengths and fingerprints."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from keras_mvn.text.normalization import as_strings, normalize, split_words

MAX_COUNTED_WORDS = 1_000_000
# In tokens. No setting changes it, so any two models give a text the same fingerprint.
LONGEST_TEXT = 4096
CHARACTERS_PER_BATCH = 2_000_000


@dataclass(frozen=True)
class Survey:
    """Copies of a text, in any letter case or spacing, share a fingerprint and are counted once."""

    texts_with: Counter[str]
    occurrences: Counter[str]
    fingerprints: np.ndarray
    word_counts: np.ndarray


def string_batches(chunks: Iterable[Sequence[str]]) -> Iterator[tf.Tensor]:
    """The texts in order, in batches whose tokens fit easily in memory."""
    for texts in chunks:
        batch_of_text = np.cumsum([len(text) + 1 for text in texts]) // CHARACTERS_PER_BATCH
        starts = np.flatnonzero(np.diff(batch_of_text, prepend=-1)).tolist()
        for start, end in zip(starts, [*starts[1:], len(texts)], strict=True):
            yield as_strings(texts[start:end])


def word_batches(chunks: Iterable[Sequence[str]]) -> Iterator[tf.RaggedTensor]:
    return (split_words(normalize(texts, LONGEST_TEXT)) for texts in string_batches(chunks))


def fingerprint_texts(chunks: Iterable[Sequence[str]]) -> np.ndarray:
    return np.concatenate([_fingerprints(words) for words in word_batches(chunks)])


def _fingerprints(words: tf.RaggedTensor) -> np.ndarray:
    joined = tf.strings.reduce_join(words, axis=1, separator=" ")
    return tf.strings.to_hash_bucket_strong(joined, 2**63 - 1, key=[0, 0]).numpy()


def survey_texts(chunks: Iterable[Sequence[str]]) -> Survey:
    texts_with: Counter[str] = Counter()
    occurrences: Counter[str] = Counter()
    seen: set[int] = set()
    fingerprints, word_counts = [], []
    for words in word_batches(chunks):
        fingerprints.append(_fingerprints(words))
        word_counts.append(words.row_lengths().numpy().astype(np.int32))
        is_new = np.zeros(len(fingerprints[-1]), bool)
        for row, fingerprint in enumerate(fingerprints[-1].tolist()):
            is_new[row] = fingerprint not in seen
            seen.add(fingerprint)
        _count(words, is_new, texts_with, occurrences)
        if len(texts_with) > MAX_COUNTED_WORDS:
            texts_with = Counter(dict(texts_with.most_common(MAX_COUNTED_WORDS // 2)))
            occurrences = Counter({word: occurrences[word] for word in texts_with})
    return Survey(texts_with, occurrences, np.concatenate(fingerprints), np.concatenate(word_counts))


def _count(words: tf.RaggedTensor, wanted: np.ndarray, texts_with: Counter[str], occurrences: Counter[str]) -> None:
    distinct, word_ids = (part.numpy() for part in tf.unique(words.values))
    rows = words.value_rowids().numpy()
    rows, word_ids = rows[wanted[rows]], word_ids[wanted[rows]]
    _, pairs = np.divmod(tf.unique(rows * len(distinct) + word_ids).y.numpy(), max(len(distinct), 1))
    names = [word.decode(errors="replace") for word in distinct]
    for counter, ids in ((texts_with, pairs), (occurrences, word_ids)):
        counter.update({name: count for name, count in zip(names, np.bincount(ids).tolist(), strict=False) if count})
