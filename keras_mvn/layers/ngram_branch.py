import base64
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_mvn.layers.common import Shape, Tensor, register, save_compactly

# A key is `first * 2**32 + second`. Padding's id stands for the start of a text, and this one for "no first token".
NO_TOKEN = 2**31 - 1


def ngram_keys(ids: Tensor) -> tuple[Tensor, Tensor]:
    """The keys of all tokens and token pairs in `(batch, steps)` ids, and the text that each is from, ascending."""
    places = tf.where(tf.not_equal(ids, 0))
    texts = places[:, 0]
    tokens = tf.cast(tf.gather_nd(ids, places), tf.int64)
    follows = tf.equal(tf.pad(texts, [[1, 0]], constant_values=-1)[:-1], texts)
    earlier = tf.pad(tokens, [[1, 0]])[:-1] * tf.cast(follows, tf.int64)
    keys = tf.stack([tokens + NO_TOKEN * 2**32, tokens + earlier * 2**32], axis=1)
    return tf.reshape(keys, (-1,)), tf.reshape(tf.stack([texts, texts], axis=1), (-1,))


@register
class NgramBranch(keras.layers.Layer):
    """A linear classifier over which tokens and token pairs a text has: `(batch, steps)` ids to `(batch, classes)`.

    Each n-gram that is present counts once, times its own scale, and the text's vector is scaled to unit length.
    A row of `table` holds an n-gram's scaled class weights and then its squared scale. Row 0 is for unknown n-grams.

    Args:
        keys: The known n-grams, as `ngram_keys` gives them.
        num_classes: Number of scores.
    """

    def __init__(self, keys: np.ndarray, num_classes: int, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.keys = np.asarray(keys, "<i8")
        self.num_classes = num_classes
        with tf.init_scope():
            rows = tf.range(1, len(keys) + 1, dtype=tf.int32)
            self.index = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(self.keys, rows), 0)
        self.table = self.add_weight(name="table", shape=(len(keys) + 1, num_classes + 1), initializer="zeros")
        self.bias = self.add_weight(name="bias", shape=(num_classes,), initializer="zeros")
        self.built = True

    def present(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """The table row of each distinct n-gram of each text, and that text's position in the batch, ascending."""
        keys, texts = ngram_keys(ids)
        height = len(self.keys) + 1
        pairs = tf.unique(texts * height + tf.cast(self.index.lookup(keys), tf.int64)).y
        texts = tf.truncatediv(pairs, height)
        return tf.cast(pairs - texts * height, tf.int32), tf.cast(texts, tf.int32)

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
        return {**super().get_config(), "keys": keys, "num_classes": self.num_classes}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "NgramBranch":
        return cls(**{**config, "keys": np.frombuffer(base64.b64decode(config["keys"]), "<i8")})
