import keras
import tensorflow as tf

from keras_mvn.layers.common import Tensor, register

LEVELS, BYTES_PER_DRAW = 256, 8


@register
class ByteDropout(keras.layers.Dropout):
    """Dropout that draws one random byte for each value, where Keras's draws four. `rate` is rounded to 256ths.

    On a CPU, drawing the numbers for a batch's embeddings otherwise takes a tenth of a training step.

    >>> sorted(set(ByteDropout(0.5)(tf.ones(100), training=True).numpy().tolist()))
    [0.0, 2.0]
    """

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        dropped = min(round(self.rate * LEVELS), LEVELS - 1)
        if not (training and dropped):
            return inputs
        size, seed = tf.size(inputs), tf.cast(self.seed_generator.next(), tf.int32)
        draws = tf.random.stateless_uniform([size // BYTES_PER_DRAW + 1], seed, None, None, tf.int64)
        levels = tf.reshape(tf.reshape(tf.bitcast(draws, tf.uint8), (-1,))[:size], tf.shape(inputs))
        return inputs * (tf.cast(levels >= dropped, inputs.dtype) * (LEVELS / (LEVELS - dropped)))
