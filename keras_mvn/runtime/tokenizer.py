"""Strings to token ids without TensorFlow. ONNX exports carry a copy of this file, so it imports nothing of ours."""

import functools
import itertools
import re
import string
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tokenizers

# Texts are joined by this and tokenised together, which costs far less than an `Encoding` for each.
SEPARATOR = "\0"
TEXTS_PER_JOIN = 128
_MAX_UTF8_BYTES = 4


class Tokens(NamedTuple):
    """All texts' int32 `ids` end to end, each text's int32 length, and whether the length limit cut it."""

    ids: np.ndarray
    lengths: np.ndarray
    cut: np.ndarray


class PortableTokenizer:
    """Gives the ids of the Keras tokeniser whose `portable()` returned `definition`.

    It can be pickled, shared between threads and used after a fork.
    """

    def __init__(self, definition: dict[str, Any]) -> None:
        self._definition = definition
        self.max_tokens: int = definition["max_tokens"]
        self._max_bytes: int = definition["max_bytes"]
        self._markup = definition["markup"] and _Markup(definition["markup"])
        self._characters = _CharacterTable(definition["characters"])
        pipeline = tokenizers.Tokenizer.from_str(definition["pipeline"])
        pipeline.add_tokens([tokenizers.AddedToken(SEPARATOR, normalized=False)])
        self._pipeline = pipeline.compile()
        self._separator = self._pipeline.token_to_id(SEPARATOR)

    def __reduce__(self) -> tuple[type, tuple[dict[str, Any]]]:
        return type(self), (self._definition,)

    def encode(self, texts: Sequence[str]) -> Tokens:
        """The ids of each text's first `max_tokens` tokens. A lone surrogate reads as a question mark."""
        if len(texts) == 0:
            return Tokens(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, bool))
        starts, cut = self._readable_starts(texts)
        joined = [self._join(starts[first : first + TEXTS_PER_JOIN]) for first in range(0, len(starts), TEXTS_PER_JOIN)]
        parts = [np.from_dlpack(encoding.ids_dlpack) for encoding in self._pipeline.encode_batch(joined)]
        if self._definition["max_word_bytes"]:
            parts = [
                ids if text.isascii() else self._without_long_words(ids)
                for text, ids in zip(joined, parts, strict=True)
            ]
        ids = np.concatenate(parts)

        is_token = ids != self._separator
        ends = (~is_token).nonzero()[0]
        lengths = ends.astype(np.int32)
        lengths[1:] -= lengths[:-1] + 1
        for row in (lengths > self.max_tokens).nonzero()[0].tolist():
            is_token[ends[row] - lengths[row] + self.max_tokens : ends[row]] = False
            lengths[row], cut[row] = self.max_tokens, True
        return Tokens(np.add(ids[is_token], self._definition["first_id"], dtype=np.int32), lengths, cut)

    def words(self, text: str) -> list[tuple[int, int]]:
        """The start and end, in characters, of each of the first `max_tokens` words of `text`. Markup is no word."""
        text = _well_formed(text)
        pattern, end = f"{self._definition['gap']}|({self._definition['word']})", self._max_bytes
        if self._markup and self._markup.is_html(text[: self._markup.max_bytes]):
            pattern, end = f"{self._markup.tag}|{pattern}", self._markup.max_bytes
        spans = (found.span() for found in re.compile(pattern, re.ASCII).finditer(text, 0, end) if found[1])
        return list(itertools.islice(spans, self.max_tokens))

    def may_be_html(self, text: str) -> bool:
        """Whether `text` has a tag, even if only in quoted code."""
        return bool(self._markup and self._markup.evidence.search(text))

    def without_markup(self, text: str) -> str:
        """`text` as a browser would show it, with spaces for NULs."""
        shown, _ = self._markup.remove(text)
        return _well_formed(_first_bytes(shown, self._markup.max_bytes, "\ufffd")[0])

    def _readable_starts(self, texts: Sequence[str]) -> tuple[list[str], np.ndarray]:
        """Each text without markup and within the byte limit, and whether it was longer than that."""
        starts, cut = list(texts), np.zeros(len(texts), bool)
        surely_short = self._max_bytes // _MAX_UTF8_BYTES
        for row in [row for row, text in enumerate(starts) if "<" in text or "&" in text or len(text) > surely_short]:
            text = starts[row]
            if self._markup and ("<" in text or "&" in text):
                text, cut[row] = self._markup.remove(text)
            starts[row], too_long = _first_bytes(text, self._max_bytes, self._definition["broken"])
            if too_long:
                cut[row] = True
        return starts, cut

    def _join(self, texts: list[str]) -> str:
        """The texts with their characters mapped, each followed by the separator."""
        joined = SEPARATOR.join(texts)
        if joined.count(SEPARATOR) >= len(texts):
            joined = SEPARATOR.join([text.replace(SEPARATOR, self._definition["nul"]) for text in texts])
        return self._characters.apply(joined + SEPARATOR)

    def _without_long_words(self, ids: np.ndarray) -> np.ndarray:
        """Makes each word of over `max_word_bytes` unknown, as TensorFlow does. The library counts only characters."""
        sizes, continues = self._pieces
        firsts = (~continues[ids]).nonzero()[0]
        too_long = np.add.reduceat(sizes[ids], firsts) > self._definition["max_word_bytes"]
        if not too_long.any():
            return ids
        keep = np.repeat(~too_long, np.diff(firsts, append=len(ids)))
        keep[firsts], ids = True, ids.copy()
        ids[firsts[too_long]] = self._pipeline.token_to_id("[UNK]")
        return ids[keep]

    @functools.cached_property
    def _pieces(self) -> tuple[np.ndarray, np.ndarray]:
        """Each word piece's length in bytes, and whether it continues a word."""
        tokens = self._pipeline.decode_tokens(list(range(self._pipeline.get_vocab_size())))
        continues = np.array([token.startswith("##") for token in tokens])
        return np.array([len(token.encode()) for token in tokens]) - 2 * continues, continues


class _CharacterTable:
    """Replaces characters. `str.translate` is quick only on ASCII, so NumPy maps all other text."""

    _MARK = sys.maxunicode  # It holds the place of a replacement that is not exactly one character.

    def __init__(self, table: dict[str, str]) -> None:
        self._texts = {self._MARK: chr(self._MARK), **str.maketrans(table)}
        self._ascii = [self._texts.get(code, chr(code)) for code in range(128)]
        self._codes = np.arange(sys.maxunicode + 1, dtype="<u4")
        self._codes[list(self._texts)] = [ord(text) if len(text) == 1 else self._MARK for text in self._texts.values()]

    def apply(self, text: str) -> str:
        if text.isascii():
            return text.translate(self._ascii)
        codes = np.frombuffer(text.encode("utf-32-le", "replace"), "<u4")
        mapped = self._codes.take(codes)
        pieces = mapped.tobytes().decode("utf-32-le").split(chr(self._MARK))
        if len(pieces) == 1:
            return pieces[0]
        replacements = map(self._texts.__getitem__, codes[mapped == self._MARK].tolist())
        return "".join(itertools.chain(*zip(pieces, replacements, strict=False), pieces[-1:]))


class _Markup:
    """Removes HTML, following the model's `text.rules.Markup`."""

    def __init__(self, markup: dict[str, Any]) -> None:
        self._markup = markup
        self.tag: str = markup["tag"]
        self.max_bytes: int = markup["max_bytes"]
        self.evidence, self._code, self._entity = (
            re.compile(markup[name], re.ASCII) for name in ("evidence", "code", "entity")
        )

    @functools.cached_property
    def _replacements(self) -> list[tuple[re.Pattern[str], str]]:
        return [(re.compile(step["pattern"], re.ASCII), step["text"]) for step in self._markup["replacements"]]

    def is_html(self, text: str) -> bool:
        return bool(self.evidence.search(self._code.sub("", text) if "`" in text else text))

    def remove(self, text: str) -> tuple[str, bool]:
        """The text as a browser would show it, and whether its end was too far in to be read."""
        if not (self.evidence.search(text) or self._entity.search(text)):
            return text, False
        text, cut = _first_bytes(text.replace("\0", " "), self.max_bytes, "\ufffd")
        if self.is_html(text):
            for pattern, replacement in self._replacements:
                text = pattern.sub(replacement, text)
            text = text.strip(string.whitespace)
        return self._entity.sub(self._decode, text), cut

    def _decode(self, entity: re.Match[str]) -> str:
        name = entity[0][1:-1]
        if not name.startswith("#"):
            return self._markup["entities"].get(name, entity[0])
        code = int(name[2:], 16) if name[1] in "xX" else int(name[1:])
        is_invalid = code > sys.maxunicode or 0xD800 <= code <= 0xDFFF
        return self._markup["entities"].get(f"#{code}", "\ufffd" if is_invalid else chr(code))


def _well_formed(text: str) -> str:
    return text.replace("\0", " ").encode(errors="replace").decode()


def _first_bytes(text: str, limit: int, broken: str) -> tuple[str, bool]:
    """The first `limit` bytes of UTF-8, with `broken` for a character cut in two, and whether there were more."""
    if text.isascii():
        return text[:limit], len(text) > limit
    content = text[: limit + 1].encode(errors="replace")
    if len(content) <= limit:
        return text, False
    cuts_character = content[limit] & 0xC0 == 0x80
    return content[:limit].decode(errors="ignore") + broken * cuts_character, True
