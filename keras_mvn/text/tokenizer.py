"""The one route from strings to token ids, shared by training, prediction and the export."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from keras_mvn.text.normalization import PADDING, UNKNOWN, normalize, word_piece_op

# Far more than real text needs. It bounds the work that a huge text can cause.
MAX_BYTES_PER_TOKEN = 32


@keras.saving.register_keras_serializable(package="keras_mvn")
class Tokenizer(keras.layers.Layer):
    """Turns `(batch,)` strings into `(batch, steps)` int32 ids, padded with 0.

    Args:
        vocabulary: Tokens in id order, starting with `[PAD]` and `[UNK]`. Those that start with `##` continue a
            word; without any, a word is either known whole or unknown.
        max_tokens: Tokens after this many are dropped.

    >>> Tokenizer(["[PAD]", "[UNK]", "late", "##r"])(tf.constant(["Later", "late"])).numpy().tolist()
    [[2, 3], [2, 0]]
    """

    def __init__(self, vocabulary: Sequence[str], max_tokens: int = 512, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if list(vocabulary[:2]) != [PADDING, UNKNOWN]:
            raise ValueError(f"`vocabulary` must start with {PADDING} and {UNKNOWN}, got {list(vocabulary[:2])}.")
        if max_tokens < 1:
            raise ValueError(f"`max_tokens` must be at least 1, got {max_tokens}.")
        self.vocabulary = list(vocabulary)
        self.max_tokens = max_tokens
        self._word_pieces = word_piece_op(list(vocabulary))
        self.built = True

    def tokenize(self, texts: tf.Tensor) -> tf.RaggedTensor:
        ids = self._word_pieces.tokenize(normalize(tf.strings.substr(texts, 0, self.max_tokens * MAX_BYTES_PER_TOKEN)))
        return ids[:, : self.max_tokens]

    def call(self, texts: tf.Tensor) -> tf.Tensor:
        return self.tokenize(texts).to_tensor()
