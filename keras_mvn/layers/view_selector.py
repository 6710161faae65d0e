from typing import Any

import keras
import tensorflow as tf

from keras_mvn.layers.common import Shape, Tensor, as_table, gather_rows, masked_softmax, register, require_positive


@register
class ViewSelector(keras.layers.Layer):
    """Makes `views` attention-weighted sums of feature rows: equations 1 to 3 of Guo, Cherry and Su (2017).

    Maps `(batch, steps, dim)` to `(batch, views, dim)`. Masked steps count for nothing; a fully masked text gives
    zeros. Where rows repeat, pass them once as a `(rows, dim)` table with `(batch, steps)` `positions` in it.
    `extra_rows`, such as the `(batch, 4, dim)` output of `ConvolutionRows`, join each text's own and are never masked.

    Args:
        views: Number of selections.
        units: Width of the hidden layer that scores a row for one view; by default `dim`.

    >>> tuple(ViewSelector(views=3)(tf.ones((2, 5, 4))).shape)
    (2, 3, 4)
    """

    def __init__(self, views: int, units: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_positive(views=views, units=1 if units is None else units)
        self.views = views
        self.units = units

    def build(self, rows_shape: Shape) -> None:
        dim = rows_shape[-1] or 0
        units = self.units or dim
        # All views share one matrix product.
        self.kernel = self.add_weight(name="kernel", shape=(dim, self.views * units), initializer="lecun_uniform")
        self.query = self.add_weight(name="query", shape=(self.views, units), initializer="random_uniform")

    def score(self, table: Tensor) -> Tensor:
        """Equation 3: `(rows, dim)` to `(rows, views)`."""
        hidden = tf.tanh(tf.matmul(table, tf.cast(self.kernel, table.dtype)))
        # A block-diagonal product is quicker than broadcasting and summing, above all in the gradient.
        blocks = tf.eye(self.views, dtype=hidden.dtype)[:, None, :] * tf.cast(self.query, table.dtype)[:, :, None]
        return tf.matmul(hidden, tf.reshape(blocks, (-1, self.views)))

    def attention(
        self, rows: Tensor, positions: Tensor = None, extra_rows: Tensor = None, mask: Tensor = None
    ) -> Tensor:
        """Equation 2: the `(batch, views, steps)` weights, followed by those of any extra rows."""
        scores = gather_rows(*self._scored(rows, positions))
        if extra_rows is not None:
            scores = tf.concat([scores, gather_rows(*self._scored(extra_rows, None))], axis=1)
            mask = None if mask is None else tf.pad(mask, [[0, 0], [0, extra_rows.shape[1]]], constant_values=True)
        return masked_softmax(tf.transpose(scores, (0, 2, 1)), None if mask is None else mask[:, None, :])

    def _scored(self, rows: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        table, positions = as_table(rows, positions)
        return self.score(table), positions

    def call(self, rows: Tensor, positions: Tensor = None, extra_rows: Tensor = None, mask: Tensor = None) -> Tensor:
        weights = self.attention(rows, positions, extra_rows, mask)
        rows = rows if positions is None else gather_rows(rows, positions)
        return tf.matmul(weights, rows if extra_rows is None else tf.concat([rows, extra_rows], axis=1))

    def compute_output_spec(
        self, rows: Tensor, positions: Tensor = None, extra_rows: Tensor = None, mask: Tensor = None
    ) -> Tensor:
        batch = (rows if positions is None else positions).shape[0]
        return keras.KerasTensor((batch, self.views, rows.shape[-1]), self.compute_dtype)

    def compute_mask(self, *_: Any) -> None:
        return None

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "views": self.views, "units": self.units}
