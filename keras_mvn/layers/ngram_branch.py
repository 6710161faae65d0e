import base64
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_mvn.layers.common import Shape, Tensor, register, save_compactly
from keras_mvn.layers.ngram_keys import START, is_pair, pack_pairs, unpack

# Up to this width, onnxruntime reads a table quicker value by value than row by row.
NARROW_TABLE = 8


@register
class NgramBranch(keras.layers.Layer):
    """A linear classifier over a text's tokens and token pairs: `(batch, steps)` ids to `(batch, classes)` scores.

    Each n-gram has its own scale, and a text's scores are divided by the root of its n-grams' summed squared scales.
    A row of `table` holds an n-gram's class weights and then its squared scale. Row 0 is zeros, for the unknown.

    Args:
        keys: The known n-grams, ascending: token ids, then pairs. See `ngram_keys`.
        num_classes: Number of scores.
        once: Count an n-gram once however often a text repeats it. Long texts need this; it takes time.

    >>> tuple(NgramBranch([5, 7], num_classes=3)(tf.constant([[5, 6, 0]])).shape)
    (1, 3)
    """

    def __init__(self, keys: Any, num_classes: int, once: bool = False, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.keys = np.asarray(keys, "<i8")
        self.num_classes = num_classes
        self.once = once
        rows, is_token = np.arange(1, len(keys) + 1, dtype=np.int32), ~is_pair(self.keys)
        # Its last entry stands for every higher id.
        self._token_rows = np.zeros(self.keys[is_token].max(initial=0) + 2, np.int32)
        self._token_rows[self.keys[is_token]] = rows[is_token]
        with tf.init_scope():
            # A table cannot be empty, so it always has one key that no pair has.
            pairs = tf.lookup.KeyValueTensorInitializer(
                np.pad(self.keys[~is_token], (1, 0)), np.pad(rows[~is_token], (1, 0)).astype(np.int64)
            )
            self._pair_rows = tf.lookup.StaticHashTable(pairs, default_value=0)
        self._add_table()
        self.bias = self.add_weight(name="bias", shape=(num_classes,), initializer="zeros")
        self.supports_jit = False
        self.built = True

    def _add_table(self) -> None:
        self.table = self.add_weight(
            name="table", shape=(len(self.keys) + 1, self.num_classes + 1), initializer="zeros"
        )

    def is_class_weight(self) -> Any:
        """Which values of `table` are class weights, and not squared scales."""
        return np.arange(self.num_classes + 1) < self.num_classes

    def token_rows(self, ids: Tensor) -> Tensor:
        """The table row of each id."""
        return tf.gather(self._token_rows, tf.minimum(ids, len(self._token_rows) - 1))

    def pair_rows(self, ids: Tensor) -> Tensor:
        """The table row of the pair that ends at each of `(batch, steps)` ids. Pairs' rows follow all tokens' rows."""
        ids = tf.cast(ids, tf.int64)
        before = tf.pad(ids, [[0, 0], [1, 0]], constant_values=START)[:, :-1]
        return tf.cast(self._pair_rows.lookup(pack_pairs(before, ids)), tf.int32)

    def rows(self, ids: Tensor) -> Tensor:
        """The `(batch, 2 * steps)` table rows of each text's n-grams, with any repeats."""
        return tf.concat([self.token_rows(ids), self.pair_rows(ids)], axis=1)

    def scores(self, sums: Tensor) -> Tensor:
        """From each text's summed table rows to its scores."""
        weights, squared_norms = tf.split(sums, [self.num_classes, 1], axis=1)
        return weights * tf.math.rsqrt(tf.maximum(squared_norms, 1e-12)) + self.bias

    def score_rows(self, rows: Tensor) -> Tensor:
        """The scores of texts whose n-grams have these `(batch, count)` table rows, in ops that ONNX has."""
        return self.scores(_summed_rows(tf.convert_to_tensor(self.table), rows))

    def folded_scores(self, ids: Tensor) -> Tensor:
        """As `score_rows` for all of the texts' n-grams, repeats included, with one look-up for each token.

        A pair implies its last token, so that token's row is added to the pair's. onnxruntime does so as it loads.
        """
        with tf.init_scope():
            _, last_ids = unpack(self.keys)
            implied = tf.constant(np.pad(self.token_rows(last_ids).numpy() * is_pair(self.keys), (1, 0)))
        table, rows = tf.convert_to_tensor(self.table), tf.maximum(self.token_rows(ids), self.pair_rows(ids))
        return self.scores(_summed_rows(table + tf.gather(table, implied), rows))

    def call(self, ids: Tensor) -> Tensor:
        rows, table = self.rows(ids), self.table.value
        texts = tf.broadcast_to(tf.range(tf.shape(ids)[0])[:, None], tf.shape(rows))
        rows, texts = tf.reshape(rows, (-1,)), tf.reshape(texts, (-1,))
        if self.once:
            distinct = tf.unique(tf.bitwise.left_shift(tf.cast(texts, tf.int64), 32) + tf.cast(rows, tf.int64)).y
            rows, texts = tf.bitwise.bitwise_and(distinct, 2**32 - 1), tf.bitwise.right_shift(distinct, 32)
        if not tf.is_tensor(table):  # An int8 table, of which only the rows in use are expanded.
            used, rows = tf.unique(rows, out_idx=tf.int32)
            table = tf.gather(table, used)
        return self.scores(tf.sparse.segment_sum(table, rows, texts, num_segments=tf.shape(ids)[0]))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], self.num_classes)

    def save_own_variables(self, store: Any) -> None:
        save_compactly(self, store)

    def get_config(self) -> dict[str, Any]:
        keys = base64.b64encode(self.keys.tobytes()).decode()
        return {**super().get_config(), "keys": keys, "num_classes": self.num_classes, "once": self.once}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> NgramBranch:
        return cls(**{**config, "keys": np.frombuffer(base64.b64decode(config["keys"]), "<i8")})


def _summed_rows(table: Tensor, rows: Tensor) -> Tensor:
    """For each text, the sum of the table's `(batch, count)` rows. ONNX has no sparse sum."""
    width = table.shape[1]
    if width > NARROW_TABLE:
        return tf.reduce_sum(tf.gather(table, rows), axis=1)
    cells = rows * width + np.arange(width, dtype=np.int32)[:, None, None]
    return tf.transpose(tf.reduce_sum(tf.gather(tf.reshape(table, (-1,)), cells), axis=2))
