"""Splits texts into blocks, asks the model's graph which to keep, and joins those, as the Keras layer does."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .stage import open_session
from .tokenizer import PortableTokenizer

TEXTS_AT_ONCE = 2048


class _Split(NamedTuple):
    row: int
    blocks: list[str]
    by_sentence: bool


class BoilerplateRemover:
    """Drops greetings, signatures, footers and quoted replies.

    Args:
        entry: Its part of the manifest.
        files: The contents of the files that `entry` names.
        tokenizer: The fast stage's tokeniser.
    """

    def __init__(self, entry: dict[str, Any], files: Mapping[str, Any], tokenizer: PortableTokenizer) -> None:
        self._entry, self._files, self._tokenizer = entry, files, tokenizer

    @cached_property
    def _session(self) -> Any:
        weights = {name: self._files[name] for name in self._entry["weights"]}
        return open_session(bytes(self._files[self._entry["file"]]), weights)

    @cached_property
    def _patterns(self) -> dict[str, re.Pattern[str]]:
        return {name: re.compile(self._entry[name]) for name in ("block", "sentence")}

    def remove(self, texts: Sequence[str]) -> Sequence[str]:
        """The texts without their boilerplate. One that has none stays exactly as it is."""
        most, may_be_html = self._entry["most_characters"], self._tokenizer.may_be_html
        rows = [
            row
            for row, text in enumerate(texts)
            if "\n" in text or "\r" in text or len(text) > most or ("<" in text and may_be_html(text))
        ]
        if not rows:
            return texts
        texts = list(texts)
        for start in range(0, len(rows), TEXTS_AT_ONCE):
            found = (self._split(row, texts[row]) for row in rows[start : start + TEXTS_AT_ONCE])
            splits = [split for split in found if len(split.blocks) > 1]
            for split, keep in zip(splits, self._keeps(splits), strict=True):
                last = len(keep) - 1
                kept = [block for place, block in enumerate(split.blocks) if keep[min(place, last)]]
                if len(kept) < len(split.blocks):  # Escaped, because the tokenisers remove markup again.
                    texts[split.row] = "\n".join(kept).replace("&", "&amp;").replace("<", "&lt;")
        return texts

    def _split(self, row: int, text: str) -> _Split:
        shown = self._tokenizer.without_markup(text)
        blocks = self._patterns["block"].findall(shown)
        by_sentence = len(blocks) == 1 and len(shown) > self._entry["most_characters"]
        return _Split(row, self._patterns["sentence"].findall(shown) if by_sentence else blocks, by_sentence)

    def _keeps(self, splits: list[_Split]) -> list[list[bool]]:
        """For each text, whether to keep each of its first blocks."""
        if not splits:
            return []
        judged = [split.blocks[: self._entry["max_blocks"]] for split in splits]
        starts = [block[: self._entry["judged_characters"]] for own in judged for block in own]
        ids, lengths, _ = self._tokenizer.encode(starts)
        counts = np.fromiter(map(len, judged), int)
        is_block = np.arange(counts.max()) < counts[:, None]
        marks = [list(map(bool, map(re.compile(mark).fullmatch, starts))) for mark in self._entry["marks"]]
        inputs = {
            "ids": np.insert(ids, lengths.cumsum() - lengths, 0),
            "lengths": lengths,
            "marks": np.array(marks, np.float32).T.copy(),
            "grid": is_block.cumsum(dtype=np.int32).reshape(is_block.shape) * is_block,
            "by_sentence": np.array([split.by_sentence for split in splits]),
        }
        return self._session.run(None, inputs)[0].tolist()
