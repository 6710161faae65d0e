from typing import Any

import keras
import tensorflow as tf

from keras_mvn.layers.common import Tensor, register

ROUND_NUMBER = 32


@register
class DistinctTokens(keras.layers.Layer):
    """Splits `(batch, steps)` ids into the batch's distinct ids and each step's position among them.

    Work that depends only on the token can then be done once for each distinct one. The ids are padded with 0 to a
    round number, because TensorFlow compiles and keeps a CPU kernel for every shape it meets.

    >>> distinct, positions = DistinctTokens()(tf.constant([[7, 3], [3, 3]]))
    >>> distinct[:3].numpy().tolist(), positions.numpy().tolist()
    ([7, 3, 0], [[0, 1], [1, 1]])
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_jit = False  # The number of distinct ids depends on the batch.

    def call(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        distinct, positions = tf.unique(tf.reshape(ids, (-1,)))
        return tf.pad(distinct, [[0, -tf.size(distinct) % ROUND_NUMBER]]), tf.reshape(positions, tf.shape(ids))

    def compute_output_spec(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        return keras.KerasTensor((None,), ids.dtype), keras.KerasTensor(ids.shape, "int32")
