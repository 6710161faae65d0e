"""Strings to the ids of a vocabulary of words and word pieces."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from keras_mvn.text import portable
from keras_mvn.text.base_tokenizer import BaseTokenizer
from keras_mvn.text.normalization import (
    MAX_WORD_BYTES,
    RESERVED_TOKENS,
    SENTENCE_END,
    rewrite,
    split_sentences,
    word_piece_op,
)
from keras_mvn.text.rule_sets import default_rules, format_1_rules
from keras_mvn.text.rules import Rules


@keras.saving.register_keras_serializable(package="keras_mvn")
class Tokenizer(BaseTokenizer):
    """Turns `(batch,)` strings into `(batch, steps)` int32 ids, padded with 0.

    Args:
        vocabulary: Lower-case tokens. Those that start with `##` continue a word; without any, a word is either known
            whole or unknown. Four reserved tokens are put first: padding, unknown, sentence end and private data.
        max_tokens: Tokens after this many are dropped.
        sentences: Put the sentence-end id after each sentence, as the hierarchical networks need.
        rules: How texts are normalised. Leave this out for a new vocabulary; pass on a model's `tokenizer.rules` to
            extend its vocabulary.

    >>> Tokenizer(["late", "##r"])(tf.constant(["Later", "late"])).numpy().tolist()
    [[4, 5], [4, 0]]
    """

    def __init__(
        self,
        vocabulary: Sequence[str],
        max_tokens: int = 512,
        sentences: bool = False,
        rules: Rules | None = None,
        **kwargs: Any,
    ) -> None:
        tokens = list(dict.fromkeys([*RESERVED_TOKENS, *vocabulary]))
        super().__init__(tokens, max_tokens, rules or default_rules(), **kwargs)
        self.sentences = sentences
        self.word_pieces = word_piece_op(tokens)

    def _ids(self, texts: tf.Tensor) -> tf.RaggedTensor:
        normalized = rewrite(texts, self.rules)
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
        pipeline = portable.word_pieces(self.get_vocabulary(), MAX_WORD_BYTES, self.rules.stands_alone)
        return portable.define(pipeline, self.rules, self.max_tokens, max_word_bytes=MAX_WORD_BYTES)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "vocabulary": self._lines, "sentences": self.sentences}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Tokenizer:
        rules = Rules.from_json(config["rules"]) if "rules" in config else format_1_rules()
        return cls(**{**config, "vocabulary": config["vocabulary"].split("\n"), "rules": rules})
