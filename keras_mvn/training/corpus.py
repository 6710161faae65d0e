"""A run's texts and their token ids, kept in temporary files that have no name and vanish with the process."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from keras_mvn.data.atomic import full_disk_reported
from keras_mvn.text import BaseTokenizer
from keras_mvn.text.normalization import as_strings

BYTES_PER_CHUNK = 2_000_000
# Texts are sorted by length within this many batches. A larger pool would pad less, but mix the texts less too.
BATCHES_PER_POOL = 12
TOKENS_PER_SCORING_BATCH = 8192
IDS = tf.TensorSpec([None, None], tf.int32)


def _mapped(parts: Iterable[bytes]) -> np.ndarray:
    """The parts end to end and then four zero bytes, in a file that is mapped into memory."""
    with full_disk_reported(tempfile.gettempdir()), tempfile.TemporaryFile() as file:
        file.writelines(parts)
        file.write(bytes(4))
        file.flush()
        return np.asarray(np.memmap(file, np.uint8, "r"))


class Texts:
    """Texts that can be read again in any order, without holding them in memory."""

    def __init__(self, chunks: Iterable[Sequence[str]]) -> None:
        sizes = [np.zeros(1, int)]

        def encoded() -> Iterator[bytes]:
            for texts in chunks:
                parts = [text.encode(errors="replace") for text in texts]
                sizes.append(np.fromiter(map(len, parts), int))
                yield b"".join(parts)

        self._bytes = _mapped(encoded()).data
        self._bounds = np.concatenate(sizes).cumsum()
        self._corpora: dict[int, Corpus] = {}

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def at(self, rows: np.ndarray) -> list[str]:
        spans = zip(self._bounds[rows].tolist(), self._bounds[rows + 1].tolist(), strict=True)
        return [str(self._bytes[start:end], "utf-8") for start, end in spans]

    def chunks(self, rows: np.ndarray | None = None) -> Iterator[list[str]]:
        """The texts of `rows`, or all, in lists whose tokens fit easily in memory."""
        rows = np.arange(len(self)) if rows is None else rows
        chunk_of_row = np.cumsum(np.diff(self._bounds)[rows] + 1) // BYTES_PER_CHUNK
        return map(self.at, filter(len, np.split(rows, np.flatnonzero(np.diff(chunk_of_row)) + 1)))

    def tokenized(self, tokenizer: BaseTokenizer) -> Corpus:
        """Each tokeniser reads the texts once, however many runs use them."""
        if id(tokenizer) not in self._corpora:
            self._corpora[id(tokenizer)] = Corpus(tokenizer, self.chunks())
        return self._corpora[id(tokenizer)]


class Corpus:
    """Tokenised texts, read back as padded batches.

    Attributes:
        ids: All texts' ids end to end, and then a 0 that padding is read from.
        lengths, cut: For each text, its number of ids, and whether the tokeniser's limit cut it short.
        token_counts: How often each token occurs.
    """

    def __init__(self, tokenizer: BaseTokenizer, chunks: Iterable[Sequence[str]]) -> None:
        self.tokenizer, self.token_counts = tokenizer, np.zeros(tokenizer.vocabulary_size, int)
        lengths, cut = [], []

        def tokenized() -> Iterator[bytes]:
            for texts in chunks:
                ids, was_cut = tokenizer.tokenize(as_strings(texts))
                self.token_counts += np.bincount(ids.values, minlength=tokenizer.vocabulary_size)
                lengths.append(ids.row_lengths().numpy())
                cut.append(was_cut.numpy())
                yield ids.values.numpy().tobytes()

        self.ids: np.ndarray = _mapped(tokenized()).view(np.int32)
        self.lengths: np.ndarray = np.concatenate(lengths)
        self.cut: np.ndarray = np.concatenate(cut)
        self._starts = np.cumsum(self.lengths) - self.lengths

    def joined(self, rows: np.ndarray) -> np.ndarray:
        """The ids of these rows end to end."""
        lengths = self.lengths[rows]
        return self.ids[np.arange(lengths.sum()) + (self._starts[rows] - lengths.cumsum() + lengths).repeat(lengths)]

    def padded(self, rows: np.ndarray) -> np.ndarray:
        lengths = self.lengths[rows, None]
        longest = int(lengths.max(initial=1))
        # Rounded up a little, so that there are few shapes to compile kernels for.
        steps = np.arange(min(longest + -longest % 2 ** max(longest.bit_length() - 4, 0), self.tokenizer.max_tokens))
        return self.ids[np.where(steps < lengths, self._starts[rows, None] + steps, -1)]

    def tokens_outside(self, rows: np.ndarray) -> np.ndarray:
        """For each token, whether any row but these has it."""
        return self.token_counts > np.bincount(self.joined(rows), minlength=len(self.token_counts))

    def shuffled_batches(self, rows: np.ndarray, size: int, random: np.random.Generator) -> list[np.ndarray]:
        """All `rows` in random batches of similar length, wherever they were in the file."""
        rows = random.permutation(rows)
        rows = rows[np.lexsort((self.lengths[rows], np.arange(len(rows)) // (size * BATCHES_PER_POOL)))]
        return [rows[start : start + size] for start in random.permutation(np.arange(0, len(rows), size))]

    def map_named(self, function: Callable[[np.ndarray], dict[str, Any]], rows: np.ndarray) -> dict[str, np.ndarray]:
        """The arrays that a function of padded ids gives for `rows`. It is called on rows of similar length."""
        order, results, done = np.argsort(-self.lengths[rows], kind="stable"), [], 0
        while done < len(rows):
            size = max(TOKENS_PER_SCORING_BATCH // max(self.lengths[rows[order[done]]], 8), 1)
            results.append(function(self.padded(rows[order[done : done + size]])))
            done += size
        return {name: np.concatenate([result[name] for result in results])[np.argsort(order)] for name in results[0]}

    def map_rows(self, function: Callable[[np.ndarray], Any], rows: np.ndarray) -> np.ndarray:
        """As `map_named`, for a function that gives one array."""
        return self.map_named(lambda ids: {"result": function(ids)}, rows)["result"]
