from typing import Any

import keras
import tensorflow as tf

from keras_mvn.layers.common import Tensor, register


@register
class TokenDropout(keras.layers.Layer):
    """Gives the mask of `(batch, steps)` ids: false on padding and, in training, on a random share `rate` of tokens.

    >>> TokenDropout(0.5)(tf.constant([[7, 3, 0]])).numpy().tolist()
    [[True, True, False]]
    """

    def __init__(self, rate: float, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not 0 <= rate < 1:
            raise ValueError(f"`rate` must be at least 0 and below 1, got {rate}.")
        self.rate = rate
        self.seed = seed
        self.seed_generator = keras.random.SeedGenerator(seed)

    def call(self, ids: Tensor, training: bool = False) -> Tensor:
        mask = tf.not_equal(ids, 0)
        if not training or self.rate == 0:
            return mask
        kept = mask & (keras.random.uniform(tf.shape(ids), seed=self.seed_generator) >= self.rate)
        # A text that would lose every token keeps them all.
        return kept | (mask & ~tf.reduce_any(kept, axis=-1, keepdims=True))

    def compute_output_spec(self, ids: Tensor, training: bool = False) -> Tensor:
        return keras.KerasTensor(ids.shape, "bool")

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "rate": self.rate, "seed": self.seed}
