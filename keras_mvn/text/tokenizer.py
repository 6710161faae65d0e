"""Strings to the ids of a vocabulary of words and word pieces."""

import json
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf
import tokenizers

from keras_mvn.text.base_tokenizer import BaseTokenizer
from keras_mvn.text.normalization import (
    PRIVATE_DATA,
    RESERVED_TOKENS,
    SENTENCE_END,
    normalize,
    split_sentences,
    word_piece_op,
)


@keras.saving.register_keras_serializable(package="keras_mvn")
class Tokenizer(BaseTokenizer):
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
        tokens = list(dict.fromkeys([*RESERVED_TOKENS, *vocabulary]))
        super().__init__(tokens, max_tokens, **kwargs)
        self.sentences = sentences
        self.word_pieces = word_piece_op(tokens)

    def split(self, texts: tf.Tensor) -> tf.RaggedTensor:
        normalized = normalize(texts, self.max_tokens)
        return self._with_sentence_ends(normalized) if self.sentences else self.word_pieces.tokenize(normalized)

    def _with_sentence_ends(self, normalized: tf.Tensor) -> tf.RaggedTensor:
        sentences = split_sentences(normalized)
        words = self.word_pieces.tokenize(sentences.values)
        has_words = tf.cast(words.row_lengths() > 0, tf.int64)
        ends = tf.fill([tf.reduce_sum(has_words)], RESERVED_TOKENS.index(SENTENCE_END))
        ended = tf.concat([words, tf.RaggedTensor.from_row_lengths(ends, has_words, validate=False)], axis=1)
        splits = tf.gather(ended.row_splits, sentences.row_splits)
        return tf.RaggedTensor.from_row_splits(ended.values, splits, validate=False)

    def portable(self) -> dict[str, Any] | None:
        if self.sentences:
            return None
        ids = {token: place for place, token in enumerate(self.get_vocabulary())}
        twin = tokenizers.Tokenizer(tokenizers.models.WordPiece(ids, max_input_chars_per_word=200))
        steps = tokenizers.normalizers
        hiding = steps.Replace(tokenizers.Regex(PRIVATE_DATA), " PRIVATE ")
        twin.normalizer = steps.Sequence([steps.NFKC(), steps.BertNormalizer(strip_accents=False), hiding])
        twin.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
        return {"pipeline": json.loads(twin.to_str()), "max_tokens": self.max_tokens, "first_id": 0}

    def get_config(self) -> dict[str, Any]:
        own = {"vocabulary": self._lines, "max_tokens": self.max_tokens, "sentences": self.sentences}
        return {**super().get_config(), **own}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Tokenizer":
        return cls(**{**config, "vocabulary": config["vocabulary"].split("\n")})
