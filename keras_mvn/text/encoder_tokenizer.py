"""Strings to a pretrained encoder's own tokens, inside the graph."""

import base64
import json
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf
import tensorflow_text as tf_text
import tokenizers

from keras_mvn.errors import import_extra
from keras_mvn.text.base_tokenizer import BaseTokenizer
from keras_mvn.text.normalization import MAX_BYTES_PER_TOKEN, PADDING, well_formed, word_piece_op

register = keras.saving.register_keras_serializable(package="keras_mvn")

# The reference gives up on a word of over 100 characters; the op can only count bytes.
MAX_WORD_BYTES = 300
_SPACE = r"\t-\r\x{85}\p{Z}"
_BREAK = "\uffff"  # A noncharacter.
# GPT-2's pattern, which keeps a run's last space for the next word by looking ahead. Here a break marks that place.
_BYTE_PAIR_WORD = rf"'s|'t|'re|'ve|'m|'ll|'d| ?\pL+| ?\pN+| ?[^{_SPACE}\pL\pN{_BREAK}]+|[{_SPACE}]+"
# Merging takes a step for each byte of the longest word, so a longer run than this is merged in parts.
_LONG_RUN = r"[^ ]{100}"


class EncoderTokenizer(BaseTokenizer):
    """An id is the encoder's own plus one, so that 0 is padding. `PretrainedEncoder` adds the start and end marks.

    Args:
        vocabulary: The encoder's tokens in id order, or one string with a line for each.
    """

    def __init__(self, vocabulary: Sequence[str] | str, max_tokens: int, **kwargs: Any) -> None:
        tokens = vocabulary.split("\n") if isinstance(vocabulary, str) else vocabulary
        super().__init__([PADDING, *tokens], max_tokens, **kwargs)

    def encode(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """The encoder's own ids."""
        raise NotImplementedError

    def split(self, texts: tf.Tensor) -> tf.RaggedTensor:
        ids = self.encode(well_formed(tf.strings.substr(texts, 0, self.max_tokens * MAX_BYTES_PER_TOKEN)))
        return ids.with_values(ids.values + 1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "vocabulary": self._lines.partition("\n")[2], "max_tokens": self.max_tokens}


@register
class WordPieceTokenizer(EncoderTokenizer):
    """BERT's tokens."""

    def __init__(self, *args: Any, lowercase: bool, strip_accents: bool, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.lowercase, self.strip_accents = lowercase, strip_accents
        self.word_pieces = word_piece_op(self.get_vocabulary()[1:], MAX_WORD_BYTES)

    def encode(self, texts: tf.Tensor) -> tf.RaggedTensor:
        texts = tf.strings.regex_replace(texts, r"[\t\n\r\p{Z}]", " ")
        texts = tf.strings.regex_replace(texts, r"[\p{C}\x{FFFD}]", "")
        if self.strip_accents:
            texts = tf.strings.regex_replace(tf_text.normalize_utf8(texts, "NFD"), r"\p{Mn}", "")
        if self.lowercase:  # Letter by letter in the reference, so without a final sigma.
            texts = tf.strings.lower(tf.strings.regex_replace(texts, "Σ", "σ"), "utf-8")
        return self.word_pieces.tokenize(texts)

    def portable(self) -> dict[str, Any] | None:
        ids = {token: place for place, token in enumerate(self.get_vocabulary()[1:])}
        twin = tokenizers.Tokenizer(tokenizers.models.WordPiece(ids))
        twin.normalizer = tokenizers.normalizers.BertNormalizer(True, True, self.strip_accents, self.lowercase)
        twin.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
        return {"pipeline": json.loads(twin.to_str()), "max_tokens": self.max_tokens, "first_id": 1}

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "lowercase": self.lowercase, "strip_accents": self.strip_accents}


@register
class SentencePieceTokenizer(EncoderTokenizer):
    """XLM-RoBERTa's tokens. `model` is the SentencePiece model file, in base 64."""

    def __init__(self, *args: Any, model: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.model = model
        with tf.init_scope():
            self.pieces = tf_text.SentencepieceTokenizer(base64.b64decode(model))
            names = self.pieces.id_to_string(tf.range(self.pieces.vocab_size())).numpy()
        id_of = {token.encode(): place for place, token in enumerate(self.get_vocabulary()[1:])}
        self._encoder_ids = tf.constant([id_of[name] for name in names]).numpy()

    def encode(self, texts: tf.Tensor) -> tf.RaggedTensor:
        ids = self.pieces.tokenize(texts)
        return ids.with_values(tf.gather(self._encoder_ids, ids.values))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "model": self.model}


@register
class BytePairTokenizer(EncoderTokenizer):
    """RoBERTa's tokens, merged by KerasHub. `merges` has a line for each rule.

    KerasHub's own `tokenize` is bypassed: it caches every word it meets, which would put users' words into an export
    and grow without bound on a server.
    """

    def __init__(self, *args: Any, merges: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.merges = merges
        id_of = {token: place for place, token in enumerate(self.get_vocabulary()[1:])}
        keras_hub = import_extra("keras_hub", "encoder", "An encoder")
        with tf.init_scope():
            hub = keras_hub.tokenizers.BytePairTokenizer(id_of, merges.split("\n"), _allow_python_workflow=False)
        self._merge = hub._bpe_merge_tf
        self.letters, self.ranks, self.ids = hub.byte2unicode, hub.merge_ranks, hub.token_to_id_map

    def encode(self, texts: tf.Tensor) -> tf.RaggedTensor:
        marked = tf.strings.regex_replace(texts, rf"[{_SPACE}][^{_SPACE}]", rf"{_BREAK}\0")
        marked = tf.strings.regex_replace(marked, _LONG_RUN, rf"\0{_BREAK}")
        words = tf_text.regex_split(marked, f"{_BYTE_PAIR_WORD}|{_BREAK}", _BYTE_PAIR_WORD)
        distinct, places = tf.unique(words.values)
        tokens = self._merge(self.letters.lookup(tf.strings.bytes_split(distinct)))
        ids = tf.gather(tokens.with_values(self.ids.lookup(tokens.values)), places)
        return tf.RaggedTensor.from_row_splits(ids.values, tf.gather(ids.row_splits, words.row_splits), validate=False)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "merges": self.merges}
