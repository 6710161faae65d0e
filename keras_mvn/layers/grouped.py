"""Pieces shared by the layers that run one copy of themselves for each group, usually a class.

Their public tensors are `(batch, steps, groups, dim)`. Inside, the group comes first, for batched matrix products:
*packed* rows are `(groups, rows, dim)`, the unmasked steps of one sequence after another, and *batch-last* rows are
`(groups, dim, steps, batch)`, which keeps element-wise work quick however small `dim` is.
"""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from keras_mvn.layers.common import Tensor, gather_rows


def for_each_group(initializer: str) -> Callable[..., Tensor]:
    """Initialises each matrix of a stack as if it stood alone."""

    def initialize(shape: tuple[int, ...], dtype: Any = None) -> Tensor:
        return tf.stack([keras.initializers.get(initializer)(shape[1:], dtype) for _ in range(shape[0])])

    return initialize


def step_mask(rows: Tensor, mask: Tensor | None) -> Tensor:
    """The boolean `(batch, steps)` mask, all true if there is none."""
    return tf.ones(tf.shape(rows)[:2], tf.bool) if mask is None else tf.cast(mask, tf.bool)


def count_steps(mask: Tensor) -> Tensor:
    return tf.reduce_sum(tf.cast(mask, tf.int32), axis=1)


def pack(rows: Tensor, mask: Tensor) -> Tensor:
    """`(batch, steps, groups, dim)` to packed rows."""
    return tf.transpose(tf.gather_nd(rows, tf.where(mask)), (1, 0, 2))


def unpack(packed: Tensor, mask: Tensor) -> Tensor:
    """Packed rows to `(batch, steps, groups, dim)`, with zeros at masked steps."""
    flat = tf.reshape(tf.cast(mask, tf.int32), (-1,))
    places = tf.reshape(tf.cumsum(flat) * flat, tf.shape(mask))
    return gather_rows(tf.pad(tf.transpose(packed, (1, 0, 2)), [[1, 0], [0, 0], [0, 0]]), places)


def batch_last(rows: Tensor) -> Tensor:
    return tf.transpose(rows, (2, 3, 1, 0))
