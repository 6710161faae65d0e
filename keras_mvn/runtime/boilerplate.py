"""Splits texts into blocks, asks the model's graph which to keep, and joins those, as the Keras layer does."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .stage import open_session
from .tokenizer import PortableTokenizer

TEXTS_AT_ONCE = 2048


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
    def _block(self) -> re.Pattern[str]:
        return re.compile(self._entry["block"])

    def remove(self, texts: Sequence[str]) -> Sequence[str]:
        """The texts without their boilerplate. One that has none stays exactly as it is."""
        rows = [row for row, text in enumerate(texts) if "\n" in text or "\r" in text or "<" in text]
        if not rows:
            return texts
        texts = list(texts)
        for start in range(0, len(rows), TEXTS_AT_ONCE):
            found = ((row, self._blocks(texts[row])) for row in rows[start : start + TEXTS_AT_ONCE])
            blocks = {row: own for row, own in found if len(own) > 1}
            for (row, own), keep in zip(blocks.items(), self._keeps(list(blocks.values())), strict=True):
                kept = [block for place, block in enumerate(own) if keep[min(place, len(keep) - 1)]]
                if len(kept) < len(own):  # The tokenisers remove markup again, so what looks like it is escaped.
                    texts[row] = "\n".join(kept).replace("&", "&amp;").replace("<", "&lt;")
        return texts

    def _blocks(self, text: str) -> list[str]:
        may_have_lines = "\n" in text or "\r" in text or self._tokenizer.may_be_html(text)
        return self._block.findall(self._tokenizer.without_markup(text)) if may_have_lines else []

    def _keeps(self, blocks: list[list[str]]) -> list[list[bool]]:
        """For each text, whether to keep each of its first blocks."""
        if not blocks:
            return []
        judged = [own[: self._entry["max_blocks"]] for own in blocks]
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
        }
        return self._session.run(None, inputs)[0].tolist()
