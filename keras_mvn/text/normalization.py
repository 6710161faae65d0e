"""What happens to a text before it is looked up in a vocabulary."""

import functools

import tensorflow as tf
import tensorflow_text as tf_text

PADDING, UNKNOWN = "[PAD]", "[UNK]"
# Case folding leaves no capital letter in a text, so nothing a user writes can be mistaken for this.
PLACEHOLDER = "PRIVATE"
SENTENCE_END = "[END]"
RESERVED_TOKENS = (PADDING, UNKNOWN, SENTENCE_END, PLACEHOLDER)
CONTINUATION = "##"
MAX_WORD_BYTES = 200

_EMAIL_ADDRESS = r"[\pL\pN._%+-]+@[\pL\pN-]+(?:\.[\pL\pN-]+)+"
_LONG_NUMBER = r"\d(?:[ .-]?\d){6,}"
PRIVATE_DATA = f"{_EMAIL_ADDRESS}|{_LONG_NUMBER}"
# Emoji, and scripts written without spaces. The word-piece op itself separates punctuation and Han characters.
_STANDS_ALONE = r"[\p{So}\x{1F3FB}-\x{1F3FF}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"


def fold(texts: tf.Tensor) -> tf.Tensor:
    """Folds case and compatibility forms. Accents stay: Vietnamese, Hindi and Thai depend on them."""
    return tf.strings.regex_replace(tf_text.case_fold_utf8(texts), _STANDS_ALONE, r" \0 ")


def normalize(texts: tf.Tensor) -> tf.Tensor:
    """Folds, and hides e-mail addresses and long numbers so that they never reach a vocabulary."""
    return tf.strings.regex_replace(fold(texts), PRIVATE_DATA, f" {PLACEHOLDER} ")


def word_piece_op(vocabulary: list[str]) -> tf_text.FastWordpieceTokenizer:
    with tf.init_scope():
        return tf_text.FastWordpieceTokenizer(
            vocabulary, CONTINUATION, MAX_WORD_BYTES, token_out_type=tf.int32, unknown_token=UNKNOWN
        )


@functools.cache
def _word_finder() -> tf_text.FastWordpieceTokenizer:
    # With nothing to match, each word is one unknown token, bounded exactly as a real vocabulary would see it.
    return word_piece_op([UNKNOWN, PLACEHOLDER])


def split_words(texts: tf.Tensor) -> tf.RaggedTensor:
    """The normalised words of each text, before they are cut into pieces."""
    normalized = normalize(texts)
    _, starts, ends = _word_finder().tokenize_with_offsets(normalized)
    return tf_text.ByteSplitter().split_by_offsets(normalized, tf.cast(starts, tf.int32), tf.cast(ends, tf.int32))
