from typing import Any

import keras
import tensorflow as tf

from keras_mvn.layers.common import MASKED_SCORE, Shape, Tensor, register, require_positive
from keras_mvn.layers.grouped import batch_last, for_each_group, step_mask


@register
class GroupedAttention(keras.layers.Layer):
    """Sums each group's rows, weighted by the softmax of `context · tanh(row @ kernel + bias)` (Yang et al., 2016).

    Maps `(batch, steps, groups, dim)` to `(batch, groups, dim)`. Masked steps count for nothing; a fully masked text
    gives zeros.

    Args:
        units: Width of the context vector.
        shared: Whether all groups use the same weights, as the adversarial attention does.

    >>> tuple(GroupedAttention(units=4)(tf.ones((2, 5, 3, 6))).shape)
    (2, 3, 6)
    """

    def __init__(self, units: int, shared: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_positive(units=units)
        self.units = units
        self.shared = shared

    def build(self, rows_shape: Shape) -> None:
        copies, glorot = 1 if self.shared else rows_shape[-2], for_each_group("glorot_uniform")
        self.kernel = self.add_weight(name="kernel", shape=(copies, rows_shape[-1], self.units), initializer=glorot)
        self.bias = self.add_weight(name="bias", shape=(copies, self.units, 1), initializer="zeros")
        self.context = self.add_weight(name="context", shape=(copies, 1, self.units), initializer=glorot)

    def score(self, rows: Tensor, packed: bool) -> Tensor:
        """The `(groups, rows)` scores of packed rows, or else of `(groups, dim, rows)`."""
        kernel, bias, context = (tf.cast(weight, rows.dtype) for weight in (self.kernel, self.bias, self.context))
        # Either way round, the large operand is left untransposed.
        if packed:
            hidden = tf.matmul(rows, kernel) + tf.transpose(bias, (0, 2, 1))
        else:
            hidden = tf.matmul(kernel, rows, transpose_a=True) + bias
        return tf.squeeze(tf.matmul(context, tf.tanh(hidden), transpose_b=packed), axis=1)

    def attend(self, rows: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """For batch-last rows, the `(groups, dim, batch)` sums and the `(groups, steps, batch)` weights."""
        groups, dim, steps, batch = rows.shape[0], rows.shape[1], tf.shape(rows)[2], tf.shape(rows)[3]
        scores = self.score(tf.reshape(rows, (groups, dim, steps * batch)), packed=False)
        keep = tf.transpose(tf.cast(mask, rows.dtype))
        scores = tf.reshape(scores, (groups, steps, batch)) + MASKED_SCORE * (1 - keep)
        # `tf.nn.softmax` would move the steps to the last axis and back.
        powers = tf.exp(scores - tf.stop_gradient(tf.reduce_max(scores, axis=1, keepdims=True)))
        weights = powers / tf.reduce_sum(powers, axis=1, keepdims=True) * keep
        return tf.reduce_sum(rows * weights[:, None], axis=2), weights

    def call(self, rows: Tensor, mask: Tensor | None = None) -> Tensor:
        return tf.transpose(self.attend(batch_last(rows), step_mask(rows, mask))[0], (2, 0, 1))

    def compute_output_shape(self, rows_shape: Shape) -> Shape:
        return (rows_shape[0], *rows_shape[2:])

    def compute_mask(self, *_: Any) -> None:
        return None

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "units": self.units, "shared": self.shared}
