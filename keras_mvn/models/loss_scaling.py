"""Loss scaling for float16 that is safe on several replicas."""

import keras
import tensorflow as tf

from keras_mvn.layers.common import Tensor, register


@register
class SharedLossScaleOptimizer(keras.optimizers.LossScaleOptimizer):
    """Skips a step on all replicas when any of them overflows.

    Keras's own looks at the first local replica alone, and expands sparse gradients to the whole table to do so.
    """

    def check_finite(self, grads: list[Tensor]) -> Tensor:
        finite = super().check_finite([each.values if isinstance(each, tf.IndexedSlices) else each for each in grads])
        overflows = tf.distribute.get_replica_context().all_reduce("SUM", tf.cast(~finite, "float32"))
        return tf.equal(overflows, 0)
