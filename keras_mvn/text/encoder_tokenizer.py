"""Strings to a pretrained encoder's own tokens, inside the graph."""

import base64
from collections.abc import Sequence
from typing import Any, Self

import keras
import tensorflow as tf
import tensorflow_text as tf_text
import tokenizers
from tokenizers import normalizers, pre_tokenizers

from keras_mvn.errors import import_extra
from keras_mvn.text import portable
from keras_mvn.text.base_tokenizer import BaseTokenizer
from keras_mvn.text.normalization import PADDING, rewrite, well_formed, word_piece_op
from keras_mvn.text.pieces import split_pieces
from keras_mvn.text.rule_sets import default_rules, format_1_rules, raw_text_rules
from keras_mvn.text.rules import Replacement, Rules
from keras_mvn.text.unigram_model import read_unigram_model

register = keras.saving.register_keras_serializable(package="keras_mvn")

# The reference gives up on a word of over 100 characters; the op can only count bytes.
MAX_WORD_BYTES = 300
_SPACE = r"\t-\r\x{85}\p{Z}"
_BREAK = "\uffff"  # A noncharacter.
# GPT-2's pattern, which keeps a run's last space for the next word by looking ahead. Here a break marks that place.
_BYTE_PAIR_WORD = rf"'s|'t|'re|'ve|'m|'ll|'d| ?[\pL]+| ?[\pN]+| ?[^{_SPACE}\pL\pN{_BREAK}]+|[{_SPACE}]+"
# Merging takes a step for each byte of the longest word, so a longer run than this is merged in parts.
_LONG_RUN = r"[^ ]{100}"


class EncoderTokenizer(BaseTokenizer):
    """An id is the encoder's own plus one, so that 0 is padding. `PretrainedEncoder` adds the start and end marks.

    Args:
        vocabulary: The encoder's tokens in id order, or one string with a line for each.
        max_tokens: Tokens after this many are dropped.
        rules: What is done to a text before the encoder's own normalisation, such as `encoder_rules()`. By default
            nothing is.
    """

    max_word_bytes: int | None = None

    def __init__(
        self, vocabulary: Sequence[str] | str, max_tokens: int, rules: Rules | None = None, **kwargs: Any
    ) -> None:
        tokens = vocabulary.split("\n") if isinstance(vocabulary, str) else vocabulary
        super().__init__([PADDING, *tokens], max_tokens, rules or raw_text_rules(), **kwargs)

    @property
    def survey_rules(self) -> Rules:
        return format_1_rules() if self.rules.markup is None else default_rules()

    def encode(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """The encoder's own ids."""
        raise NotImplementedError

    def pipeline(self) -> tokenizers.Tokenizer:
        """What `encode` does, for the `tokenizers` library."""
        raise NotImplementedError

    def _ids(self, texts: tf.Tensor) -> tf.RaggedTensor:
        ids = self.encode(rewrite(well_formed(texts), self.rules))
        return ids.with_values(ids.values + 1)

    def portable(self) -> dict[str, Any]:
        return portable.define(self.pipeline(), self.rules, self.max_tokens, True, self.max_word_bytes)

    def _own_ids(self) -> dict[str, int]:
        return {token: place for place, token in enumerate(self.get_vocabulary()[1:])}

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "vocabulary": self._lines.partition("\n")[2]}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**{**config, "rules": Rules.from_json(config["rules"]) if "rules" in config else None})


@register
class WordPieceTokenizer(EncoderTokenizer):
    """BERT's tokens. `lowercase` and `strip_accents` are the settings of the encoder's normaliser."""

    max_word_bytes = MAX_WORD_BYTES

    def __init__(self, *args: Any, lowercase: bool, strip_accents: bool, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.lowercase, self.strip_accents = lowercase, strip_accents
        self.word_pieces = word_piece_op(self.get_vocabulary()[1:], MAX_WORD_BYTES)

    def _cleaning(self) -> list[Rules]:
        controls = Rules(replacements=(Replacement(r"[\t\n\r\p{Z}]", " "), Replacement(r"[\p{C}\x{FFFD}]", "")))
        accents = Rules(form="NFD", replacements=(Replacement(r"[\p{Mn}]", ""),))
        return [controls, accents] if self.strip_accents else [controls]

    def encode(self, texts: tf.Tensor) -> tf.RaggedTensor:
        for rules in self._cleaning():
            texts = rewrite(texts, rules)
        if self.lowercase:  # The reference lowers letter by letter, so it never writes a final sigma.
            texts = tf.strings.lower(tf.strings.regex_replace(texts, "Σ", "σ"), "utf-8")
        return self.word_pieces.tokenize(texts)

    def pipeline(self) -> tokenizers.Tokenizer:
        pipeline = portable.word_pieces(self.get_vocabulary()[1:], MAX_WORD_BYTES, None)
        cleaning = [step for rules in self._cleaning() for step in portable.steps(rules)]
        lowering = [normalizers.Lowercase()] if self.lowercase else []
        pipeline.normalizer = normalizers.Sequence([*cleaning, *lowering, *portable.steps_of(pipeline)])
        return pipeline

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
        id_of = self._own_ids()
        self._encoder_ids = tf.constant([id_of[name.decode()] for name in names]).numpy()

    def encode(self, texts: tf.Tensor) -> tf.RaggedTensor:
        ids = self.pieces.tokenize(texts)
        return ids.with_values(tf.gather(self._encoder_ids, ids.values))

    def pipeline(self) -> tokenizers.Tokenizer:
        model = read_unigram_model(base64.b64decode(self.model))
        tokens = self.get_vocabulary()[1:]
        # A text must not spell a mark such as `<s>`. No word holds a space, so these names never match.
        scored = [(token, model.scores[token]) if token in model.scores else (f" {token}", 0.0) for token in tokens]
        pipeline = tokenizers.Tokenizer(tokenizers.models.Unigram(scored, tokens.index(model.unknown)))
        # SentencePiece composes the characters that its table gives. The library does not, so the form comes again.
        table = [normalizers.Precompiled(model.character_map)] if model.character_map else []
        spaces = [portable.replace("^ +| +$", ""), portable.replace(" +", "▁"), normalizers.Prepend("▁")]
        pipeline.normalizer = normalizers.Sequence([*table, *portable.steps(Rules(form=self.rules.form)), *spaces])
        pipeline.pre_tokenizer = portable.split("▁", "merged_with_next")
        return pipeline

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
        id_of = self._own_ids()
        keras_hub = import_extra("keras_hub", "encoder", "An encoder with byte pairs, such as RoBERTa,")
        with tf.init_scope():
            hub = keras_hub.tokenizers.BytePairTokenizer(id_of, merges.split("\n"), _allow_python_workflow=False)
        self._merge = hub._bpe_merge_tf
        self.letters, self.ranks, self.ids = hub.byte2unicode, hub.merge_ranks, hub.token_to_id_map

    def encode(self, texts: tf.Tensor) -> tf.RaggedTensor:
        marked = tf.strings.regex_replace(texts, rf"[{_SPACE}][^{_SPACE}]", rf"{_BREAK}\0")
        marked = tf.strings.regex_replace(marked, _LONG_RUN, rf"\0{_BREAK}")
        words = split_pieces(marked, f"{_BYTE_PAIR_WORD}|{_BREAK}", _BYTE_PAIR_WORD)
        distinct, places = tf.unique(words.values)
        tokens = self._merge(self.letters.lookup(tf.strings.bytes_split(distinct)))
        ids = tf.gather(tokens.with_values(self.ids.lookup(tokens.values)), places)
        return tf.RaggedTensor.from_row_splits(ids.values, tf.gather(ids.row_splits, words.splits), validate=False)

    def pipeline(self) -> tokenizers.Tokenizer:
        merges = [(first, second) for first, second in (rule.split(" ") for rule in self.merges.split("\n"))]
        pipeline = tokenizers.Tokenizer(tokenizers.models.BPE(self._own_ids(), merges, byte_level=True))
        pipeline.normalizer = portable.replace(rf"(?=[{_SPACE}][^{_SPACE}])", _BREAK)
        splits = [portable.split(_LONG_RUN, "merged_with_previous"), portable.split(_BYTE_PAIR_WORD, "removed", True)]
        pipeline.pre_tokenizer = pre_tokenizers.Sequence(splits)
        return pipeline

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "merges": self.merges}
