"""Examples tokenised once, kept on disk, and read back as batches in any order."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from keras_mvn.data.atomic import full_disk_reported
from keras_mvn.text import BaseTokenizer
from keras_mvn.text.survey import string_batches

# Texts are sorted by length within this many batches. A larger pool would pad less, but mix the texts less too.
BATCHES_PER_POOL = 12
TOKENS_PER_SCORING_BATCH = 8192
IDS = tf.TensorSpec([None, None], tf.int32)


class Corpus:
    """Holds a few numbers for each row in memory. The ids are in a file that disappears with the process."""

    def __init__(
        self, tokenizer: BaseTokenizer, chunks: Iterable[Sequence[str]], first: "Corpus | None" = None
    ) -> None:
        """The rows of `first`, if given, come before those of `chunks`."""
        lengths, cut = ([first.lengths], [first.cut]) if first else ([], [])
        self.token_counts: np.ndarray = first.token_counts.copy() if first else np.zeros(tokenizer.vocabulary_size, int)
        with full_disk_reported(tempfile.gettempdir()), tempfile.TemporaryFile() as file:
            if first:
                file.write(first.ids[:-1].data)
            for texts in string_batches(chunks):
                ids, was_cut = tokenizer.tokenize(texts)
                values = ids.values.numpy()
                self.token_counts += np.bincount(values, minlength=tokenizer.vocabulary_size)
                file.write(values.tobytes())
                lengths.append(ids.row_lengths().numpy())
                cut.append(was_cut.numpy())
            file.write(bytes(4))  # Padding is read from here.
            file.flush()
            self.ids: np.ndarray = np.asarray(np.memmap(file, np.int32, "r"))
        self.lengths: np.ndarray = np.concatenate(lengths)
        self.cut: np.ndarray = np.concatenate(cut)
        self._max_tokens = tokenizer.max_tokens
        self._starts = np.cumsum(self.lengths) - self.lengths

    def padded(self, rows: np.ndarray) -> np.ndarray:
        lengths = self.lengths[rows, None]
        longest = int(lengths.max(initial=1))
        # Rounded up a little, so that there are few shapes to compile kernels for.
        steps = np.arange(min(longest + -longest % 2 ** max(longest.bit_length() - 4, 0), self._max_tokens))
        return self.ids[np.where(steps < lengths, self._starts[rows, None] + steps, -1)]

    def tokens_outside(self, rows: np.ndarray) -> np.ndarray:
        """For each token, whether any row but these has it."""
        counts = self.token_counts.copy()
        for _, ids in self.scoring_batches(rows):
            np.subtract.at(counts, ids, 1)
        return counts > 0

    def shuffled_batches(self, rows: np.ndarray, size: int, random: np.random.Generator) -> list[np.ndarray]:
        """All `rows` in random batches of similar length, wherever they were in the file."""
        rows = random.permutation(rows)
        rows = rows[np.lexsort((self.lengths[rows], np.arange(len(rows)) // (size * BATCHES_PER_POOL)))]
        return [rows[start : start + size] for start in random.permutation(np.arange(0, len(rows), size))]

    def scoring_batches(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Positions in `rows` with their padded ids, grouped so that little is padding."""
        order = np.argsort(-self.lengths[rows], kind="stable")
        while len(order):
            size = max(TOKENS_PER_SCORING_BATCH // max(self.lengths[rows[order[0]]], 8), 1)
            yield order[:size], self.padded(rows[order[:size]])
            order = order[size:]

    def map_rows(self, function: Callable[[np.ndarray], Any], rows: np.ndarray) -> np.ndarray:
        """What a function of padded ids gives for each of `rows`."""
        positions, results = zip(*((places, function(ids)) for places, ids in self.scoring_batches(rows)), strict=True)
        return np.concatenate(results)[np.argsort(np.concatenate(positions))]
