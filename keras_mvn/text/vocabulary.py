"""Choosing the tokens of a vocabulary from the training texts."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import tensorflow as tf

from keras_mvn.text.normalization import CONTINUATION, RESERVED_TOKENS, split_words

MAX_COUNTED_WORDS = 1_000_000
MAX_WORD_LENGTH = 32


def count_words(batches: Iterable[Sequence[str]]) -> tuple[Counter[str], Counter[str]]:
    """For each word, the texts that have it and its occurrences. Rare words are forgotten to bound memory."""
    texts_with: Counter[str] = Counter()
    occurrences: Counter[str] = Counter()
    for texts in batches:
        words = split_words(tf.constant(texts, tf.string))
        distinct, word_ids, counts = (part.numpy() for part in tf.unique_with_counts(words.values))
        pairs = np.unique(words.value_rowids().numpy() * len(distinct) + word_ids)
        names = [word.decode(errors="replace") for word in distinct]
        texts_with.update(dict(zip(names, np.bincount(pairs % max(len(distinct), 1)).tolist(), strict=True)))
        occurrences.update(dict(zip(names, counts.tolist(), strict=True)))
    return texts_with, occurrences


def learn_vocabulary(texts_with, base=(), min_texts=2, max_new_words=20_000, suffixes=0):
    vocabulary = dict.fromkeys([*RESERVED_TOKENS, *base])
    for character in sorted({character for word in texts_with for character in word}):
        vocabulary[character] = None
    for character in sorted({character for word in texts_with for character in word[1:]}):
        vocabulary[CONTINUATION + character] = None
    new = [w for w, n in texts_with.most_common() if n >= min_texts and w not in vocabulary and len(w) <= MAX_WORD_LENGTH]
    vocabulary.update(dict.fromkeys(new[:max_new_words]))
    if suffixes:
        vocabulary.update(dict.fromkeys(["##"+w for w in new[:max_new_words] if 4<=len(w)<=12][:suffixes]))
    return list(vocabulary)
