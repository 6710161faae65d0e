"""Translating `Rules` into the definition that `runtime.tokenizer` reads."""

import functools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
import tokenizers
from tokenizers import normalizers, pre_tokenizers

from keras_mvn.text.normalization import CONTINUATION, MAX_BYTES_PER_TOKEN, UNKNOWN
from keras_mvn.text.rules import Markup, Rules

_CLASS = re.compile(r"\\.|\[(?:\\.|[^\]\\])+\]")
_NEEDS_SPELLING = re.compile(r"\\[pPsx]")
# The word-piece op takes these for Han characters, and `BertNormalizer` does not.
_OVERLOOKED_HAN = "[\U0002b820-\U0002b91f]"
# A noncharacter, which makes its word unknown.
_UNSPELLABLE = "\U0010fffe"


def spell_out(pattern: str) -> str:
    """`pattern` with the characters of each Unicode class listed, as TensorFlow's RE2 understands that class.

    Python's `re` has no such classes, and `tokenizers` follows another version of Unicode.
    """
    return _CLASS.sub(lambda found: _members(found[0]) if _NEEDS_SPELLING.search(found[0]) else found[0], pattern)


@functools.cache
def _every_character() -> bytes:
    return np.r_[:0xD800, 0xE000:0x110000].astype("<u4").tobytes().decode("utf-32-le").encode()


@functools.cache
def _members(characters: str) -> str:
    characters = characters if characters.startswith("[") else f"[{characters}]"
    others = f"[{characters[2:]}" if characters.startswith("[^") else f"[^{characters[1:]}"
    return _as_class(tf.strings.regex_replace(_every_character(), f"{others}+", "").numpy().decode())


def _as_class(characters: str) -> str:
    codes = np.frombuffer(characters.encode("utf-32-le"), "<u4")
    starts = np.flatnonzero(np.diff(codes, prepend=-2) != 1)
    ranges = zip(codes[starts].tolist(), codes[np.append(starts[1:], len(codes)) - 1].tolist(), strict=True)
    return "[" + "".join(f"{_literal(first)}-{_literal(last)}" for first, last in ranges) + "]"


def _literal(code: int) -> str:
    return rf"\x{code:02x}" if code < 128 else chr(code)


def replace(pattern: str, text: str) -> normalizers.Replace:
    return normalizers.Replace(tokenizers.Regex(spell_out(pattern)), text)


def split(pattern: str, behavior: str = "isolated", invert: bool = False) -> pre_tokenizers.Split:
    return pre_tokenizers.Split(tokenizers.Regex(spell_out(pattern)), behavior, invert)


def steps(rules: Rules) -> list[normalizers.Normalizer]:
    """The normal form and the replacements of `rules`."""
    form = [] if rules.form is None else [getattr(normalizers, rules.form)()]
    return [*form, *(replace(replacement.pattern, replacement.text) for replacement in rules.replacements)]


def steps_of(pipeline: tokenizers.Tokenizer) -> list[normalizers.Normalizer]:
    return [] if pipeline.normalizer is None else [pipeline.normalizer]


def word_pieces(tokens: Sequence[str], max_word_bytes: int, stands_alone: str | None) -> tokenizers.Tokenizer:
    """Splits and spells words as `normalization.word_piece_op` does."""
    ids = {token: place for place, token in enumerate(tokens)}
    model = tokenizers.models.WordPiece(
        ids, unk_token=UNKNOWN, continuing_subword_prefix=CONTINUATION, max_input_chars_per_word=max_word_bytes
    )
    pipeline = tokenizers.Tokenizer(model)
    pipeline.normalizer = normalizers.BertNormalizer(
        clean_text=False, handle_chinese_chars=True, strip_accents=False, lowercase=False
    )
    alone = split(_OVERLOOKED_HAN if stands_alone is None else f"{_OVERLOOKED_HAN}|{stands_alone}")
    pipeline.pre_tokenizer = pre_tokenizers.Sequence([alone, pre_tokenizers.BertPreTokenizer()])
    return pipeline


def define(
    pipeline: tokenizers.Tokenizer,
    rules: Rules,
    max_tokens: int,
    encoder: bool = False,
    max_word_bytes: int | None = None,
) -> dict[str, Any]:
    """The definition of a tokeniser that follows `rules`, and then `pipeline`.

    Args:
        pipeline: The tokeniser's own normaliser, splits and vocabulary. The steps of `rules` are put in front of them.
        rules: The rules that the Keras layer follows.
        max_tokens: Tokens after this many are dropped.
        encoder: Whether the layer makes texts `well_formed` and adds one to each id, as `EncoderTokenizer` does.
        max_word_bytes: For word pieces, the length above which a word is unknown.
    """
    pipeline.normalizer = normalizers.Sequence([*steps(rules), *steps_of(pipeline)])
    characters = {} if rules.characters is None else rules.characters.entries
    return {
        "pipeline": pipeline.to_str(),
        "markup": rules.markup and _markup(rules.markup),
        "characters": {character: text for character, text in characters.items() if character != "\0"},
        "word": spell_out(rules.word),
        "gap": spell_out(rules.gap),
        "max_tokens": max_tokens,
        "max_bytes": max_tokens * MAX_BYTES_PER_TOKEN,
        "max_word_bytes": max_word_bytes,
        "first_id": int(encoder),
        # What stands in for a NUL, and for a character that the byte limit cut in two.
        "nul": " " if encoder else characters.get("\0", _UNSPELLABLE),
        "broken": "\ufffd" if encoder else _UNSPELLABLE,
    }


def _markup(markup: Markup) -> dict[str, Any]:
    return {
        **{name: spell_out(getattr(markup, name)) for name in ("evidence", "code", "tag", "entity")},
        "replacements": [{"pattern": spell_out(step.pattern), "text": step.text} for step in markup.replacements],
        "entities": markup.entities.entries,
        "max_bytes": markup.max_bytes,
    }
