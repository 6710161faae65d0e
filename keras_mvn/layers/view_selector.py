from typing import Any

import keras
import tensorflow as tf

from keras_mvn.layers.common import Shape, Tensor, as_table, gather_rows, masked_softmax, register, require_positive

EARLIER_STEPS = 2
DISTINCT_PLACES = 16
# Each place's score is one number, and would otherwise learn far more slowly than the scores of tokens.
PLACE_GAIN = 10.0


@register
class ViewSelector(keras.layers.Layer):
    """Makes `views` attention-weighted sums of feature rows: equations 1 to 3 of Guo, Cherry and Su (2017).

    Maps `(batch, steps, dim)` to `(batch, views, dim)`. Masked steps count for nothing; a fully masked text gives
    zeros. Where rows repeat, pass them once as a `(rows, dim)` table with `(batch, steps)` `positions` in it.
    `extra_rows`, such as the `(batch, 4, dim)` output of `ConvolutionRows`, join each text's own and are never masked.

    Args:
        views: Number of selections.
        units: Width of the hidden layer that scores a row for one view; by default `dim`.
        word_order: Go beyond the paper: a row's score also depends on its place and on the two rows before it, so
            that a view can pick the word after "not".

    >>> tuple(ViewSelector(views=3)(tf.ones((2, 5, 4))).shape)
    (2, 3, 4)
    """

    def __init__(self, views: int, units: int | None = None, word_order: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_positive(views=views, units=1 if units is None else units)
        self.views = views
        self.units = units
        self.word_order = word_order

    def build(self, rows_shape: Shape) -> None:
        dim = rows_shape[-1] or 0
        units = self.units or dim
        # All views share one matrix product.
        self.kernel = self.add_weight(name="kernel", shape=(dim, self.views * units), initializer="lecun_uniform")
        self.query = self.add_weight(name="query", shape=(self.views, units), initializer="random_uniform")
        if self.word_order:
            self.context = self.add_weight(name="context", shape=(dim, EARLIER_STEPS * self.views), initializer="zeros")
            self.places = self.add_weight(name="places", shape=(DISTINCT_PLACES, self.views), initializer="zeros")

    def score(self, table: Tensor) -> Tensor:
        """Equation 3 for each row of a table, followed, with `word_order`, by what it adds to later rows' scores."""
        hidden = tf.tanh(tf.matmul(table, tf.cast(self.kernel, table.dtype)))
        # A block-diagonal product is quicker than broadcasting and summing, above all in the gradient.
        blocks = tf.eye(self.views, dtype=table.dtype)[:, None, :] * tf.cast(self.query, table.dtype)[:, :, None]
        scores = tf.matmul(hidden, tf.reshape(blocks, (-1, self.views)))
        if not self.word_order:
            return scores
        return tf.concat([scores, tf.matmul(table, tf.cast(self.context, table.dtype))], axis=1)

    def extra_scores(self, extra_rows: Tensor) -> Tensor:
        """Equation 3 for `(batch, rows, dim)` rows that stand outside the word order."""
        table, positions = as_table(extra_rows, None)
        return gather_rows(self.score(table)[:, : self.views], positions)

    def place_scores(self) -> Tensor:
        """What each place adds to a score. The last one stands for all later places."""
        return PLACE_GAIN * self.places

    def attention(
        self, rows: Tensor, positions: Tensor = None, extra_rows: Tensor = None, mask: Tensor = None
    ) -> Tensor:
        """Equation 2: the `(batch, views, steps)` weights, followed by those of any extra rows."""
        table, positions = as_table(rows, positions)
        scores = gather_rows(self.score(table), positions)
        mask = tf.ones(tf.shape(scores)[:2], tf.bool) if mask is None else tf.cast(mask, tf.bool)
        if self.word_order:
            scores = self._in_context(scores, mask)
        if extra_rows is not None:
            scores = tf.concat([scores, self.extra_scores(extra_rows)], axis=1)
            mask = tf.pad(mask, [[0, 0], [0, extra_rows.shape[1]]], constant_values=True)
        return masked_softmax(tf.transpose(scores, (0, 2, 1)), mask[:, None, :])

    def _in_context(self, scores: Tensor, mask: Tensor) -> Tensor:
        own, *onward = tf.split(scores * tf.cast(mask, scores.dtype)[:, :, None], EARLIER_STEPS + 1, axis=2)
        # The gradient of `tf.slice` is several times quicker than that of indexing.
        shifted = [
            tf.slice(tf.pad(part, [[0, 0], [lag, 0], [0, 0]]), [0, 0, 0], [-1, tf.shape(part)[1], self.views])
            for lag, part in enumerate(onward, start=1)
        ]
        places = tf.minimum(tf.cumsum(tf.cast(mask, tf.int32), axis=1, exclusive=True), DISTINCT_PLACES - 1)
        return tf.add_n([own, *shifted, gather_rows(tf.cast(self.place_scores(), scores.dtype), places)])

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
        return {**super().get_config(), "views": self.views, "units": self.units, "word_order": self.word_order}
