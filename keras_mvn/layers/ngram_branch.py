import base64
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_mvn.layers.common import Shape, Tensor, register, save_compactly


def pair_keys(ids: Tensor) -> Tensor:
    """For each of `(batch, steps)` ids, a key for it and the id before it, or the start of the text.

    A single token's key is its id, which is below every pair's.
    """
    ids = tf.cast(ids, tf.int64)
    return tf.bitwise.left_shift(tf.pad(ids, [[0, 0], [1, 0]])[:, :-1] + 1, 32) + ids


@register
class NgramBranch(keras.layers.Layer):
    """A linear classifier over a text's tokens and token pairs: `(batch, steps)` ids to `(batch, classes)` scores.

    Each n-gram has its own scale, and a text's scores are divided by the root of its n-grams' summed squared scales.
    A row of `table` holds an n-gram's class weights and then its squared scale. Row 0 is for padding and the unknown.

    Args:
        keys: The known n-grams, ascending: token ids, then `pair_keys`.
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
        rows, is_token = np.arange(1, len(keys) + 1, dtype=np.int32), self.keys < 2**32
        # Its last entry stands for every higher id.
        self._token_rows = np.zeros(self.keys[is_token].max(initial=0) + 2, np.int32)
        self._token_rows[self.keys[is_token]] = rows[is_token]
        with tf.init_scope():
            # A table cannot be empty, so it always has one key that no pair has.
            pairs = tf.lookup.KeyValueTensorInitializer(
                np.pad(self.keys[~is_token], (1, 0)), np.pad(rows[~is_token], (1, 0))
            )
            self.pair_rows = tf.lookup.StaticHashTable(pairs, default_value=0)
        self.table = self.add_weight(name="table", shape=(len(keys) + 1, num_classes + 1), initializer="zeros")
        self.bias = self.add_weight(name="bias", shape=(num_classes,), initializer="zeros")
        self.built = True

    def present(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """The table row of each n-gram that counts, and its text's position in the batch, ascending."""
        tokens = tf.gather(self._token_rows, tf.minimum(ids, len(self._token_rows) - 1))
        rows = tf.concat([tokens, self.pair_rows.lookup(pair_keys(ids))], axis=1)
        texts = tf.broadcast_to(tf.range(tf.shape(ids)[0])[:, None], tf.shape(rows))
        rows, texts = tf.reshape(rows, (-1,)), tf.reshape(texts, (-1,))
        if not self.once:
            return rows, texts
        distinct = tf.unique(tf.bitwise.left_shift(tf.cast(texts, tf.int64), 32) + tf.cast(rows, tf.int64)).y
        return tf.bitwise.bitwise_and(distinct, 2**32 - 1), tf.bitwise.right_shift(distinct, 32)

    def scores(self, sums: Tensor) -> Tensor:
        """From each text's summed table rows to its scores."""
        return sums[:, :-1] * tf.math.rsqrt(tf.maximum(sums[:, -1:], 1e-12)) + self.bias

    def call(self, ids: Tensor) -> Tensor:
        return self.scores(tf.sparse.segment_sum(self.table.value, *self.present(ids), num_segments=tf.shape(ids)[0]))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], self.num_classes)

    def save_own_variables(self, store: Any) -> None:
        save_compactly(self, store)

    def get_config(self) -> dict[str, Any]:
        keys = base64.b64encode(self.keys.tobytes()).decode()
        return {**super().get_config(), "keys": keys, "num_classes": self.num_classes, "once": self.once}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "NgramBranch":
        return cls(**{**config, "keys": np.frombuffer(base64.b64decode(config["keys"]), "<i8")})
