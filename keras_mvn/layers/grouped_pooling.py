from typing import Any, get_args

import keras
import tensorflow as tf

from keras_mvn.config import Pooling
from keras_mvn.layers.common import Shape, Tensor, gather_rows, register
from keras_mvn.layers.grouped import count_steps, pack, step_mask
from keras_mvn.layers.grouped_attention import GroupedAttention


@register
class GroupedPooling(keras.layers.Layer):
    """Pools `(batch, steps, groups, dim)` to `(batch, groups, dim)`, with no work on masked steps.

    A fully masked text gives zeros.

    Args:
        pooling: `"attention"`, as in `GroupedAttention`, `"mean"` or `"max"`.
        units: Width of the attention's context vector.

    >>> GroupedPooling("max")(tf.constant([[[[1.0]], [[3.0]]]])).numpy().tolist()
    [[[3.0]]]
    """

    def __init__(self, pooling: Pooling = "attention", units: int = 100, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if pooling not in get_args(Pooling):
            raise ValueError(f"`pooling` must be one of {get_args(Pooling)}, got {pooling!r}.")
        self.pooling = pooling
        self.units = units
        self.supports_jit = False  # Shapes depend on the mask.

    def build(self, rows_shape: Shape) -> None:
        if self.pooling == "attention":
            self.attention = GroupedAttention(self.units, dtype=self.dtype_policy, name="attention")
            self.attention.build(rows_shape)

    def pool(self, packed: Tensor, lengths: Tensor) -> Tensor:
        """Packed sequences of `lengths` to `(groups, sequences, dim)`."""
        groups, dim, sequences = packed.shape[0], packed.shape[2], tf.size(lengths)
        sizes, total = tf.tile(lengths, [groups]), groups * sequences
        rows, owners = tf.reshape(packed, (-1, dim)), tf.repeat(tf.range(total), sizes)
        if self.pooling == "max":
            pooled = tf.where(sizes[:, None] > 0, tf.math.unsorted_segment_max(rows, owners, total), 0)
        elif self.pooling == "mean":
            pooled = tf.math.unsorted_segment_mean(rows, owners, total)
        else:
            scores = tf.reshape(self.attention.score(packed, packed=True), (-1,))
            largest = tf.stop_gradient(tf.math.unsorted_segment_max(scores, owners, total))
            powers = tf.exp(scores - tf.gather(largest, owners))
            weights = powers / gather_rows(tf.math.unsorted_segment_sum(powers, owners, total), owners)
            pooled = _weighted_sums(rows, weights, owners, total)
        return tf.reshape(pooled, (groups, sequences, dim))

    def call(self, rows: Tensor, mask: Tensor | None = None) -> Tensor:
        mask = step_mask(rows, mask)
        return tf.transpose(self.pool(pack(rows, mask), count_steps(mask)), (1, 0, 2))

    def compute_output_shape(self, rows_shape: Shape) -> Shape:
        return (rows_shape[0], *rows_shape[2:])

    def compute_mask(self, *_: Any) -> None:
        return None

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "pooling": self.pooling, "units": self.units}


@tf.custom_gradient
def _weighted_sums(rows: Tensor, weights: Tensor, owners: Tensor, total: Tensor) -> Any:
    """Adds each weighted row to its owner's sum, as one sparse product that reads the rows once."""
    count = tf.size(owners)
    cells, shape = tf.stack([owners, tf.range(count)], axis=1), tf.cast([total, count], tf.int64)

    def gradient(upstream: Tensor) -> tuple[Tensor, Tensor, None, None]:
        spread = tf.gather(upstream, owners)
        return spread * weights[:, None], tf.reduce_sum(spread * rows, axis=1), None, None

    return tf.raw_ops.SparseTensorDenseMatMul(a_indices=cells, a_values=weights, a_shape=shape, b=rows), gradient
