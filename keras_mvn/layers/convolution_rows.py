from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from keras_mvn.layers.common import MASKED_SCORE, Shape, Tensor, as_table, register, require_positive


@register
class ConvolutionRows(keras.layers.Layer):
    """One row for each n-gram order: filters max-pooled over the text, then an activation (Kim, 2014).

    Maps `(batch, steps, dim)` to `(batch, orders, filters)`. A window starts at every unmasked step, and reads zeros
    at masked steps and past the end, so that a text shorter than the window has a row too. A fully masked text gives
    zeros. Like `ViewSelector`, it also takes a table of rows with `positions`.

    Args:
        orders: Window lengths.
        filters: Filters for each order; by default `dim`, so that the rows can join the text's own.
        activation: The name of a rising function. The default keeps the rows in the range of projected tokens.

    >>> tuple(ConvolutionRows()(tf.ones((2, 7, 3))).shape)
    (2, 4, 3)
    """

    def __init__(
        self, orders: Sequence[int] = (2, 3, 4, 5), filters: int | None = None, activation: str = "tanh", **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        require_positive(orders=min(orders, default=0), filters=1 if filters is None else filters)
        self.orders = tuple(orders)
        self.filters = filters
        self.activation = activation
        self.supports_jit = False  # XLA has no sparse sum.

    def build(self, rows_shape: Shape) -> None:
        dim = rows_shape[-1] or 0
        filters = self.filters or dim
        # A kernel's columns are the filters for a window's first step, then for its second, and so on.
        self.kernels = [self.add_weight(name=f"kernel_{order}", shape=(dim, order * filters)) for order in self.orders]
        self.bias = self.add_weight(name="bias", shape=(len(self.orders), filters), initializer="zeros")

    def call(self, rows: Tensor, positions: Tensor | None = None, mask: Tensor | None = None) -> Tensor:
        table, positions = as_table(rows, positions)
        mask = tf.ones_like(positions, tf.bool) if mask is None else tf.cast(mask, tf.bool)
        # Position 0 becomes a row of zeros. One extra masked step keeps the maximum defined for empty texts.
        table = tf.pad(table, [[1, 0], [0, 0]])
        positions = tf.pad(tf.where(mask, positions + 1, 0), [[0, 0], [0, max(self.orders)]])
        steps = tf.shape(mask)[1] + 1
        windows = tf.stack([positions[:, offset : offset + steps] for offset in range(max(self.orders))], axis=-1)
        pooled = tf.stack(
            [
                _pool(table, kernel, windows[:, :, :order])
                for order, kernel in zip(self.orders, self.kernels, strict=True)
            ],
            axis=1,
        )
        has_tokens = tf.cast(tf.reduce_any(mask, axis=1), pooled.dtype)
        return keras.activations.get(self.activation)(pooled + self.bias) * has_tokens[:, None, None]

    def compute_output_spec(self, rows: Tensor, positions: Tensor | None = None, mask: Tensor | None = None) -> Tensor:
        batch = (rows if positions is None else positions).shape[0]
        return keras.KerasTensor((batch, len(self.orders), self.filters or rows.shape[-1]), self.compute_dtype)

    def compute_mask(self, *_: Any) -> None:
        return None

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "orders": self.orders, "filters": self.filters, "activation": self.activation}


def _pool(table: Tensor, kernel: Tensor, windows: Tensor) -> Tensor:
    """The largest response of each filter. Each table row meets the kernel once, however often it occurs."""
    order = windows.shape[2]
    products = tf.reshape(tf.matmul(table, kernel), (-1, kernel.shape[1] // order))
    return _max_window_sum(products, windows * order + tf.range(order))


@tf.custom_gradient
def _max_window_sum(products: Tensor, taps: Tensor) -> Any:
    """Sums the `products` rows named by `(batch, steps, order)` `taps`, and takes the maximum over steps."""
    batch, steps, order, filters = tf.shape(taps)[0], tf.shape(taps)[1], taps.shape[2], products.shape[1]
    window_of_tap = tf.range(batch * steps * order) // order
    sums = tf.sparse.segment_sum(products, tf.reshape(taps, (-1,)), window_of_tap)
    starts_masked = tf.cast(tf.equal(taps[:, :, :1], 0), sums.dtype)
    sums = tf.reshape(sums, (batch, steps, filters)) + MASKED_SCORE * starts_masked

    def gradient(upstream: Tensor) -> tuple[Tensor, None]:
        # Only each filter's winning window has a gradient, which spares a pass over all the others.
        winners = tf.gather(taps, tf.argmax(sums, axis=1, output_type=tf.int32), batch_dims=1)
        cells = winners * filters + tf.range(filters)[:, None]
        spread = tf.broadcast_to(upstream[:, :, None], tf.shape(cells))
        return tf.reshape(tf.math.unsorted_segment_sum(spread, cells, tf.size(products)), tf.shape(products)), None

    return tf.reduce_max(sums, axis=1), gradient
