from typing import Any

import keras
import tensorflow as tf

from keras_mvn.layers.common import Shape, Tensor, register


@register
class Discriminator(keras.layers.Layer):
    """Guesses which encoder each feature vector came from: equation 8 of Xu et al. (2020).

    Maps `(batch, encoders, dim)` to `(batch, encoders, encoders)` logits. Row `k` is right when it picks column `k`.

    >>> tuple(Discriminator()(tf.ones((2, 3, 5))).shape)
    (2, 3, 3)
    """

    def build(self, features_shape: Shape) -> None:
        self.kernel = self.add_weight(name="kernel", shape=(features_shape[2], features_shape[1]))

    def call(self, features: Tensor) -> Tensor:
        dim, encoders = self.kernel.shape
        return tf.reshape(tf.matmul(tf.reshape(features, (-1, dim)), self.kernel), (-1, encoders, encoders))

    @staticmethod
    def judge(logits: Tensor) -> tuple[Tensor, Tensor]:
        """For each example, the cross-entropy summed over the encoders (equation 9) and the share guessed right."""
        return _judge(tf.cast(logits, "float32"))

    def compute_output_shape(self, features_shape: Shape) -> Shape:
        return (*features_shape[:2], features_shape[1])


@tf.custom_gradient
def _judge(logits: Tensor) -> Any:
    # With many classes these are a step's largest tensors, and the stock cross-entropy passes over them more often.
    encoders = logits.shape[1]
    probabilities, right, largest = tf.nn.softmax(logits), tf.linalg.diag_part(logits), tf.reduce_max(logits, axis=2)
    # The largest probability gives the softmax's denominator, and cannot underflow as the right one can.
    loss = largest - right - tf.math.log(tf.reduce_max(probabilities, axis=2))
    hits = tf.equal(tf.argmax(logits, axis=2, output_type=tf.int32), tf.range(encoders))

    def gradient(upstream: Tensor, _: Tensor) -> Tensor:
        return (probabilities - tf.eye(encoders)) * upstream[:, None, None]

    return (tf.reduce_sum(loss, axis=1), tf.reduce_mean(tf.cast(hits, "float32"), axis=1)), gradient
