from typing import Any

import keras
import tensorflow as tf

from keras_mvn.layers.common import Shape, Tensor, register, require_positive, save_compactly


@register
class TokenEmbedding(keras.layers.Layer):
    """Looks up `dim` features for each id, touching no other row of the table in any precision.

    A table whose values all fit in float16 is saved as float16.

    >>> tuple(TokenEmbedding(vocabulary_size=10, dim=4)(tf.constant([7, 3])).shape)
    (2, 4)
    """

    def __init__(self, vocabulary_size: int, dim: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_positive(vocabulary_size=vocabulary_size, dim=dim)
        self.vocabulary_size = vocabulary_size
        self.dim = dim

    def build(self, input_shape: Shape) -> None:
        self.table = self.add_weight(
            name="table", shape=(self.vocabulary_size, self.dim), initializer="random_normal", autocast=False
        )

    def call(self, ids: Tensor) -> Tensor:
        return tf.cast(tf.gather(self.table.value, ids), self.compute_dtype)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape, self.dim)

    def save_own_variables(self, store: Any) -> None:
        save_compactly(self, store)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "vocabulary_size": self.vocabulary_size, "dim": self.dim}
