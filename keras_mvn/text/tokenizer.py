"""The one route from strings to token ids, shared by training, prediction and the export."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from keras_mvn.text.normalization import (
    MAX_BYTES_PER_TOKEN,
    RESERVED_TOKENS,
    SENTENCE_END,
    normalize,
    split_sentences,
    word_piece_op,
)


@keras.saving.register_keras_serializable(package="keras_mvn")
class Tokenizer(keras.layers.Layer):
    """Turns `(batch,)` strings into `(batch, steps)` int32 ids, padded with 0.

    Args:
        vocabulary: Lower-case tokens. Those that start with `##` continue a word; without any, a word is either known
            whole or unknown. Four reserved tokens are put first: padding, unknown, sentence end and private data.
        max_tokens: Tokens after this many are dropped.
        sentences: Put the sentence-end id after each sentence, as the hierarchical networks need.

    >>> Tokenizer(["late", "##r"])(tf.constant(["Later", "late"])).numpy().tolist()
    [[4, 5], [4, 0]]
    """

    def __init__(
        self, vocabulary: Sequence[str], max_tokens: int = 512, sentences: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if max_tokens < 1:
            raise ValueError(f"`max_tokens` must be at least 1, got {max_tokens}.")
        tokens = list(dict.fromkeys([*RESERVED_TOKENS, *vocabulary]))
        # One string, since Keras inspects each item of a list whenever it saves, loads or exports a layer.
        self._lines = "\n".join(tokens)
        if "" in tokens or self._lines.count("\n") >= len(tokens):
            raise ValueError("`vocabulary` has a token that is empty or holds a line break.")
        self.vocabulary_size = len(tokens)
        self.max_tokens = max_tokens
        self.sentences = sentences
        self.word_pieces = word_piece_op(tokens)
        self.built = True

    def get_vocabulary(self) -> list[str]:
        """The tokens in id order."""
        return self._lines.split("\n")

    def tokenize(self, texts: tf.Tensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
        """Each text's ids, and whether the length limit cut it."""
        ids, cut = self.tokenize_uncut(texts)
        return ids[:, : self.max_tokens], cut

    def tokenize_uncut(self, texts: tf.Tensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
        """As `tokenize`, for a caller that drops the ids past `max_tokens` itself."""
        normalized = normalize(texts, self.max_tokens)
        ids = self._with_sentence_ends(normalized) if self.sentences else self.word_pieces.tokenize(normalized)
        too_many_bytes = tf.strings.length(texts) > self.max_tokens * MAX_BYTES_PER_TOKEN
        return ids, too_many_bytes | (ids.row_lengths() > self.max_tokens)

    def _with_sentence_ends(self, normalized: tf.Tensor) -> tf.RaggedTensor:
        sentences = split_sentences(normalized)
        words = self.word_pieces.tokenize(sentences.values)
        has_words = tf.cast(words.row_lengths() > 0, tf.int64)
        ends = tf.fill([tf.reduce_sum(has_words)], RESERVED_TOKENS.index(SENTENCE_END))
        ended = tf.concat([words, tf.RaggedTensor.from_row_lengths(ends, has_words, validate=False)], axis=1)
        splits = tf.gather(ended.row_splits, sentences.row_splits)
        return tf.RaggedTensor.from_row_splits(ended.values, splits, validate=False)

    def call(self, texts: tf.Tensor) -> tf.Tensor:
        ids, _ = self.tokenize(tf.reshape(texts, (-1,)))
        return ids.to_tensor(shape=tf.stack([ids.nrows(), tf.maximum(tf.reduce_max(ids.row_lengths()), 1)]))

    def compute_output_spec(self, texts: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor((texts.shape[0], None), "int32")

    def get_config(self) -> dict[str, Any]:
        own = {"vocabulary": self._lines, "max_tokens": self.max_tokens, "sentences": self.sentences}
        return {**super().get_config(), **own}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Tokenizer":
        return cls(**{**config, "vocabulary": config["vocabulary"].split("\n")})
