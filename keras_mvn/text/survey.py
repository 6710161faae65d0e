"""A first pass over the training texts: their words, lengths, fingerprints and near copies."""

import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf
from scipy import sparse

from keras_mvn.text.near_copies import QUOTE_MARK, count_texts, find_families, is_quoted
from keras_mvn.text.normalization import as_strings, normalize, split_words
from keras_mvn.text.rules import Rules

MAX_COUNTED_WORDS = 1_000_000  # Distinct words. Later ones only tell texts apart.
# From more words than this, every so many texts are counted. A word that they lack is too rare for a vocabulary.
WORDS_TO_COUNT = 8_000_000
# In tokens. No setting changes it, so that any two models with the same rules give a text the same fingerprint.
LONGEST_TEXT = 4096
TOKENS_PER_WORD = 1.25
TEXTS_AT_ONCE = 4096


@dataclass(frozen=True)
class Survey:
    """What the texts are made of.

    Attributes:
        texts_with: How many texts have each word. Near copies count as one, and a quoted passage does not count again.
        occurrences: How often each word occurs, exact copies left out.
        fingerprints: A hash of each text, which ignores letter case and spacing.
        families: For each text, a key that its near copies have too.
        word_counts: Each text's number of words and punctuation marks.
    """

    texts_with: Counter[str]
    occurrences: Counter[str]
    fingerprints: np.ndarray
    families: np.ndarray
    word_counts: np.ndarray


def words_of(texts: Sequence[str], rules: Rules | None = None) -> tf.RaggedTensor:
    return split_words(normalize(as_strings(texts), LONGEST_TEXT, rules))


def fingerprints_of(words: tf.RaggedTensor) -> np.ndarray:
    joined = tf.strings.reduce_join(words, axis=1, separator=" ")
    return tf.strings.to_hash_bucket_strong(joined, 2**63 - 1, key=[0, 0]).numpy()


def survey_list(texts: Sequence[str]) -> Survey:
    return survey_texts(
        list(texts[start : start + TEXTS_AT_ONCE]) for start in range(0, len(texts) or 1, TEXTS_AT_ONCE)
    )


def survey_texts(
    chunks: Iterable[Sequence[str]],
    targets: sparse.csr_matrix | None = None,
    is_counted: np.ndarray | None = None,
    rules: Rules | None = None,
) -> Survey:
    """Reads the texts once.

    Args:
        targets: A row for each text, with a 1 for each of its labels. They tell templates from boilerplate.
        is_counted: Which texts count towards `texts_with` and `occurrences`. By default, all.
        rules: How texts are normalised. By default, as for a new model.
    """
    id_of: dict[bytes, int] = {}

    def number(word: bytes) -> int:
        if word in id_of or len(id_of) < MAX_COUNTED_WORDS:
            return id_of.setdefault(word, len(id_of))
        return MAX_COUNTED_WORDS + zlib.crc32(word) // 4

    parts = []
    for texts in chunks:
        words = words_of(texts, rules)
        distinct, places = (part.numpy() for part in tf.unique(words.values))
        numbers = np.fromiter(map(number, distinct), np.int32, len(distinct))
        parts.append((numbers[places], words.row_lengths().numpy(), fingerprints_of(words)))
    ids, lengths, fingerprints = map(np.concatenate, zip(*parts, strict=True))
    names, rows = [word.decode(errors="replace") for word in id_of], np.arange(len(lengths), dtype=np.int32)

    # Punctuation changes when a text is quoted or wrapped, so copies are told by their words alone.
    is_word = np.array([*(any(map(str.isalnum, name)) for name in names), True]).take(ids, mode="clip")
    targets = sparse.csr_matrix((len(rows), 1)) if targets is None else targets
    families = find_families(
        ids[is_word], np.bincount(rows.repeat(lengths)[is_word], minlength=len(rows)), fingerprints, targets
    )

    counted = rows if is_counted is None else rows[is_counted]
    counted = counted[np.unique(fingerprints[counted], return_index=True)[1]]
    occurrences = np.bincount(
        ids[np.isin(rows, counted).repeat(lengths)].clip(max=len(names)), minlength=len(names) + 1
    )
    sample = np.sort(counted[:: lengths[counted].sum() // WORDS_TO_COUNT + 1])
    ids = ids[np.isin(rows, sample).repeat(lengths)]
    quoted = is_quoted(ids, lengths[sample], ids == id_of.get(QUOTE_MARK.encode(), -1))
    family_of_word = np.unique(families[sample], return_inverse=True)[1].repeat(lengths[sample])
    texts_with = count_texts(ids.clip(max=len(names)), len(names) + 1, family_of_word, quoted)
    found = np.flatnonzero(occurrences[:-1]).tolist()
    by_name = (Counter({names[word]: int(counts[word]) for word in found}) for counts in (texts_with, occurrences))
    return Survey(next(by_name), next(by_name), fingerprints, families, lengths)
