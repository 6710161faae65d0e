from typing import Any

import keras
import tensorflow as tf

from keras_mvn.layers.common import Shape, Tensor, register, require_positive
from keras_mvn.layers.grouped import count_steps, for_each_group, pack, step_mask, unpack
from keras_mvn.layers.recurrence import run_lstms


@register
class GroupedBiLSTM(keras.layers.Layer):
    """`groups` separate `Bidirectional(LSTM(units, return_sequences=True))` layers, computed together.

    Maps `(batch, steps, dim)`, which every group reads, or `(batch, steps, groups, dim)` to
    `(batch, steps, groups, 2 * units)`. Masked steps are skipped, cost nothing and give zeros. Entries `2 * g` and
    `2 * g + 1` of each weight are those of group `g`'s forward and backward Keras LSTM.

    >>> tuple(GroupedBiLSTM(groups=3, units=4)(tf.ones((2, 5, 6))).shape)
    (2, 5, 3, 8)
    """

    def __init__(self, groups: int, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_positive(groups=groups, units=units)
        self.groups = groups
        self.units = units
        self.supports_masking = True
        self.supports_jit = False  # Shapes depend on the mask.

    def build(self, rows_shape: Shape) -> None:
        lanes, units = 2 * self.groups, self.units
        self.kernel = self.add_weight(
            name="kernel", shape=(lanes, rows_shape[-1], 4 * units), initializer=for_each_group("glorot_uniform")
        )
        self.recurrent_kernel = self.add_weight(
            name="recurrent_kernel", shape=(lanes, units, 4 * units), initializer=for_each_group("orthogonal")
        )
        self.bias = self.add_weight(name="bias", shape=(lanes, 4 * units), initializer=_open_forget_gates)

    def read(self, table: Tensor, positions: Tensor | None, lengths: Tensor, training: bool = False) -> Tensor:
        """Packed outputs for sequences of `lengths`, whose steps are at `positions` in the table, or in its order.

        The table is `(groups, rows, dim)`, or `(1, rows, dim)` for all groups. Each row is projected only once.
        """
        kernel, recurrent, bias = (tf.cast(w, table.dtype) for w in (self.kernel, self.recurrent_kernel, self.bias))
        # A column of ones adds the bias within the product, which spares a pass over its large result.
        table = tf.pad(table, [[0, 0], [0, 0], [0, 1]], constant_values=1)
        projected = [tf.matmul(table, part) for part in _directions(tf.concat([kernel, bias[:, None]], axis=1))]
        positions = tf.range(tf.shape(table)[1]) if positions is None else positions
        return run_lstms(projected, _directions(recurrent), positions, lengths, training)

    def call(self, rows: Tensor, mask: Tensor | None = None, training: bool = False) -> Tensor:
        mask = step_mask(rows, mask)
        table = pack(rows[:, :, None] if len(rows.shape) == 3 else rows, mask)
        return unpack(self.read(table, None, count_steps(mask), training), mask)

    def compute_output_shape(self, rows_shape: Shape) -> Shape:
        return (*rows_shape[:2], self.groups, 2 * self.units)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "groups": self.groups, "units": self.units}


def _directions(weights: Tensor) -> list[Tensor]:
    return tf.unstack(tf.reshape(weights, (-1, 2, *weights.shape[1:])), axis=1)


def _open_forget_gates(shape: tuple[int, int], dtype: Any = None) -> Tensor:
    return tf.broadcast_to(tf.repeat(tf.constant([0, 1, 0, 0], dtype), shape[1] // 4), shape)
