"""What happens to a text before it is looked up in a vocabulary."""

import functools
from collections.abc import Sequence

import tensorflow as tf
import tensorflow_text as tf_text

PADDING, UNKNOWN = "[PAD]", "[UNK]"
# Case folding leaves no capital letter in a text, so nothing a user writes can be mistaken for this.
PLACEHOLDER = "PRIVATE"
SENTENCE_END = "[END]"
RESERVED_TOKENS = (PADDING, UNKNOWN, SENTENCE_END, PLACEHOLDER)
CONTINUATION = "##"
MAX_WORD_BYTES = 200
# Far more than real text needs. It bounds the work that a huge text can cause.
MAX_BYTES_PER_TOKEN = 16

_EMAIL_ADDRESS = r"[\pL\pN._%+-]+@[\pL\pN-]+(?:\.[\pL\pN-]+)+"
_LONG_NUMBER = r"\d(?:[ .-]{0,3}\d){6,}"
PRIVATE_DATA = f"{_EMAIL_ADDRESS}|{_LONG_NUMBER}"
# Emoji, and scripts written without spaces. The word-piece op itself separates punctuation and Han characters.
UNSPACED_SCRIPTS = r"\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_STANDS_ALONE = rf"[\p{{So}}\x{{1F3FB}}-\x{{1F3FF}}{UNSPACED_SCRIPTS}]"
_CLOSERS = r"""["'”’)\]」』]*"""
# A full stop needs a space after it, unlike the other marks: 3.50 is no boundary, and Chinese has no spaces.
_SENTENCE_MARK = rf"\.{_CLOSERS}\s|[!?。।؟]+{_CLOSERS}"


def as_strings(texts: Sequence[str]) -> tf.Tensor:
    try:
        return tf.constant(texts, tf.string)
    except ValueError:  # A lone surrogate, such as half an emoji cut from JSON, has no UTF-8 form.
        return tf.constant([text.encode(errors="replace") for text in texts], tf.string)


def well_formed(texts: tf.Tensor) -> tf.Tensor:
    """For the ops that fail on broken UTF-8, or stop at a NUL."""
    return tf.strings.regex_replace(tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8"), r"\x00", " ")


def fold(texts: tf.Tensor) -> tf.Tensor:
    """Folds case and compatibility forms. Accents stay: Vietnamese, Hindi and Thai depend on them."""
    return tf.strings.regex_replace(tf_text.case_fold_utf8(texts), _STANDS_ALONE, r" \0 ")


def normalize(texts: tf.Tensor, max_tokens: int) -> tf.Tensor:
    """Folds the start of each text, and hides e-mail addresses and long numbers from the vocabulary."""
    starts = tf.strings.substr(texts, 0, max_tokens * MAX_BYTES_PER_TOKEN)
    return tf.strings.regex_replace(fold(starts), PRIVATE_DATA, f" {PLACEHOLDER} ")


def split_sentences(normalized: tf.Tensor) -> tf.RaggedTensor:
    """Splits after closing punctuation and at blank lines. Single line breaks are often mere wrapping."""
    without_nul = tf.strings.regex_replace(normalized, r"\x00", " ")  # The splitter would stop at one.
    return tf_text.regex_split(tf.strings.regex_replace(without_nul, _SENTENCE_MARK, "\\0\n\n"), r"\n\s*\n\s*")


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
