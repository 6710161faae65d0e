"""Strings to token ids without TensorFlow. ONNX exports carry a copy of this file, so it imports nothing of ours."""

import itertools
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tokenizers


class Tokens(NamedTuple):
    """All texts' int32 `ids` end to end, each text's int32 length, and whether the length limit cut it."""

    ids: np.ndarray
    lengths: np.ndarray
    cut: np.ndarray


class PortableTokenizer:
    """Gives the ids of the Keras tokeniser whose `portable()` returned `definition`."""

    def __init__(self, definition: dict[str, Any]) -> None:
        self.max_tokens: int = definition["max_tokens"]
        self._first_id = definition["first_id"]
        self._compiled = tokenizers.Tokenizer.from_str(json.dumps(definition["pipeline"])).compile()

    def encode(self, texts: Sequence[str]) -> Tokens:
        """The ids of each text's first `max_tokens` tokens."""
        valid = [text.encode(errors="replace").decode() for text in texts]
        rows = [encoding.ids for encoding in self._compiled.encode_batch(valid)]
        lengths = np.fromiter(map(len, rows), np.int32, len(rows))
        ids = np.fromiter(itertools.chain.from_iterable(row[: self.max_tokens] for row in rows), np.int32)
        return Tokens(ids + self._first_id, np.minimum(lengths, self.max_tokens), lengths > self.max_tokens)
