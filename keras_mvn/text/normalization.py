"""What happens to a text before it is looked up in a vocabulary: `Rules`, followed in TensorFlow."""

import dataclasses
import functools
from collections.abc import Sequence

import tensorflow as tf
import tensorflow_text as tf_text

from keras_mvn.text.character_table import map_characters
from keras_mvn.text.markup import remove_markup
from keras_mvn.text.pieces import split_pieces
from keras_mvn.text.rule_sets import PLACEHOLDER as PLACEHOLDER
from keras_mvn.text.rule_sets import default_rules
from keras_mvn.text.rules import Replacement, Rules
from keras_mvn.text.string_ops import change_where, contains
from keras_mvn.text.string_ops import well_formed as well_formed

PADDING, UNKNOWN = "[PAD]", "[UNK]"
SENTENCE_END = "[END]"
RESERVED_TOKENS = (PADDING, UNKNOWN, SENTENCE_END, PLACEHOLDER)
CONTINUATION = "##"
MAX_WORD_BYTES = 200
# Far more than real text needs. It bounds the work that a huge text can cause.
MAX_BYTES_PER_TOKEN = 16

_CLOSERS = r"""["'”’)\]」』]*"""
# A full stop needs a space after it, unlike the other marks: 3.50 is no boundary, and Chinese has no spaces.
_SENTENCE_MARK = rf"\.{_CLOSERS}\s|[!?。।؟]+{_CLOSERS}"


def as_strings(texts: Sequence[str]) -> tf.Tensor:
    try:
        return tf.constant(texts, tf.string)
    except ValueError:  # A lone surrogate, such as half an emoji cut from JSON, has no UTF-8 form.
        return tf.constant([text.encode(errors="replace") for text in texts], tf.string)


def readable_start(texts: tf.Tensor, max_tokens: int, rules: Rules) -> tuple[tf.Tensor, tf.Tensor]:
    """Each text without markup and within its byte limit, and whether it was longer than that."""
    shown = texts if rules.markup is None else remove_markup(texts, rules.markup)
    limit = max_tokens * MAX_BYTES_PER_TOKEN
    cut = tf.strings.length(shown) > limit
    if rules.markup is not None:
        cut |= tf.strings.length(texts) > rules.markup.max_bytes
    return tf.strings.substr(shown, 0, limit), cut


def rewrite(texts: tf.Tensor, rules: Rules) -> tf.Tensor:
    """Follows the steps of `rules` that come after markup and the byte limit."""
    if rules.characters is not None:
        texts = map_characters(texts, rules.characters)
    if rules.form is not None:
        texts = tf_text.normalize_utf8(texts, rules.form)
    steps = [*rules.replacements]
    if rules.stands_alone is not None:
        steps.append(Replacement(rules.stands_alone, r" \0 "))

    def replace(texts: tf.Tensor) -> tf.Tensor:
        for step in steps:
            texts = tf.strings.regex_replace(texts, step.pattern, step.text)
        return texts

    if len(steps) < 3:
        return replace(texts)
    # Most texts need no step, and one search for all of them costs less than three replacements.
    return change_where(texts, contains(texts, [step.pattern for step in steps]), replace)


def fold(texts: tf.Tensor, rules: Rules | None = None) -> tf.Tensor:
    """Folds case and compatibility forms as `rules`, or else the default rules, do. It hides nothing."""
    return rewrite(texts, dataclasses.replace(rules or default_rules(), replacements=()))


def normalize(texts: tf.Tensor, max_tokens: int, rules: Rules | None = None) -> tf.Tensor:
    """The start of each text after all steps of `rules`, or else of the default rules."""
    rules = rules or default_rules()
    starts, _ = readable_start(texts, max_tokens, rules)
    return rewrite(starts, rules)


def split_sentences(normalized: tf.Tensor) -> tf.RaggedTensor:
    """Splits after closing punctuation and at blank lines. Single line breaks are often mere wrapping."""
    without_nul = tf.strings.regex_replace(normalized, r"\x00", " ")  # The splitter would stop at one.
    return split_pieces(tf.strings.regex_replace(without_nul, _SENTENCE_MARK, "\\0\n\n"), r"\n\s*\n\s*").ragged()


def word_piece_op(vocabulary: list[str], max_word_bytes: int = MAX_WORD_BYTES) -> tf_text.FastWordpieceTokenizer:
    with tf.init_scope():
        return tf_text.FastWordpieceTokenizer(
            vocabulary, CONTINUATION, max_word_bytes, token_out_type=tf.int32, unknown_token=UNKNOWN
        )


@functools.cache
def _word_finder() -> tf_text.FastWordpieceTokenizer:
    # With nothing to match, each word is one unknown token, bounded exactly as a real vocabulary would see it.
    return word_piece_op([UNKNOWN, PLACEHOLDER])


def split_words(normalized: tf.Tensor) -> tf.RaggedTensor:
    """The words of each text, before they are cut into pieces."""
    _, starts, ends = _word_finder().tokenize_with_offsets(normalized)
    return tf_text.ByteSplitter().split_by_offsets(normalized, tf.cast(starts, tf.int32), tf.cast(ends, tf.int32))
