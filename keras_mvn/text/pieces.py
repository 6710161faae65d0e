"""Splitting texts by a pattern, into flat tensors.

Each operation on a ragged tensor adds a hundred or more ops to a graph, most of them checks. They would make up half of
an export, and of the time that it takes to write.
"""

from typing import NamedTuple

import tensorflow as tf
from tensorflow_text.python.ops.regex_split_ops import gen_regex_split_ops


class Pieces(NamedTuple):
    """The pieces of a batch of texts, end to end.

    Attributes:
        values: Each piece, as it was written.
        starts, ends: Its byte offsets in its text.
        splits: Where each text's pieces begin, and then their total number.
    """

    values: tf.Tensor
    starts: tf.Tensor
    ends: tf.Tensor
    splits: tf.Tensor

    def counts(self) -> tf.Tensor:
        """Each text's number of pieces."""
        return self.splits[1:] - self.splits[:-1]

    def rows(self) -> tf.Tensor:
        """For each piece, its text's position in the batch."""
        return tf.searchsorted(self.splits, self._numbers(), side="right") - 1

    def places(self) -> tf.Tensor:
        """For each piece, its position among its text's pieces."""
        return self._numbers() - tf.gather(self.splits, self.rows())

    def _numbers(self) -> tf.Tensor:
        return tf.range(tf.size(self.values))

    def ragged(self, values: tf.Tensor | None = None) -> tf.RaggedTensor:
        """The pieces, or else one of `values` for each, with a row for each text."""
        values, splits = self.values if values is None else values, tf.cast(self.splits, tf.int64)
        return tf.RaggedTensor.from_row_splits(values, splits, validate=False)

    def where(self, keep: tf.Tensor) -> Pieces:
        """Only the pieces for which `keep` is true."""
        kept, kept_before = tf.where(keep), tf.pad(tf.cumsum(tf.cast(keep, tf.int32)), [[1, 0]])
        values, starts, ends = (tf.gather_nd(part, kept) for part in self[:3])
        return Pieces(values, starts, ends, tf.gather(kept_before, self.splits))

    def followed_by(self, other: Pieces) -> Pieces:
        """For each text, these pieces and then those of `other`."""
        targets = [
            self._numbers() + tf.gather(other.splits, self.rows()),
            other._numbers() + tf.gather(self.splits, other.rows() + 1),
        ]
        values, starts, ends = (tf.dynamic_stitch(targets, parts) for parts in zip(self[:3], other[:3], strict=True))
        return Pieces(values, starts, ends, self.splits + other.splits)


def split_pieces(texts: tf.Tensor, delimiter: str, kept: str = "") -> Pieces:
    """What lies between the matches of `delimiter`, and those matches that also match `kept` as a whole."""
    values, *offsets = gen_regex_split_ops.regex_split_with_offsets(texts, f"({delimiter})", f"({kept})")
    return Pieces(values, *(tf.cast(part, tf.int32) for part in offsets))
