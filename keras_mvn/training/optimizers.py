"""Optimisers that update only the embedding rows a batch touched. Keras's own sweep the whole table each step.

The running averages of untouched rows stand still. All else is as in the Keras class that each one extends.
"""

import keras
import tensorflow as tf

from keras_mvn.layers.common import Tensor, register


def _merge_rows(gradient: tf.IndexedSlices) -> tuple[Tensor, Tensor]:
    """Sums the gradients of a row that is named twice, as it is when several replicas saw the same token."""
    rows, places = tf.unique(gradient.indices)
    return tf.math.unsorted_segment_sum(gradient.values, places, tf.size(rows)), rows


@register
class SparseAdam(keras.optimizers.Adam):
    def update_step(self, gradient: Tensor, variable: tf.Variable, learning_rate: Tensor) -> None:
        if self.amsgrad:
            raise ValueError("SparseAdam does not support `amsgrad`.")
        index = self._get_variable_index(variable)
        mean, square = self._momentums[index].value, self._velocities[index].value
        step = tf.cast(self.iterations + 1, variable.dtype)
        rate, power_1, power_2 = tf.cast(learning_rate, variable.dtype), self.beta_1**step, self.beta_2**step
        if not isinstance(gradient, tf.IndexedSlices):
            tf.raw_ops.ResourceApplyAdam(
                var=variable.handle,
                m=mean.handle,
                v=square.handle,
                beta1_power=power_1,
                beta2_power=power_2,
                lr=rate,
                beta1=self.beta_1,
                beta2=self.beta_2,
                epsilon=self.epsilon,
                grad=gradient,
            )
            return
        values, rows = _merge_rows(gradient)
        means = self.beta_1 * tf.gather(mean, rows) + (1 - self.beta_1) * values
        squares = self.beta_2 * tf.gather(square, rows) + (1 - self.beta_2) * tf.square(values)
        change = means * (rate * tf.sqrt(1 - power_2) / (1 - power_1)) / (tf.sqrt(squares) + self.epsilon)
        self.assign(mean, tf.IndexedSlices(means, rows))
        self.assign(square, tf.IndexedSlices(squares, rows))
        self.assign_sub(variable, tf.IndexedSlices(change, rows))


@register
class SparseRMSprop(keras.optimizers.RMSprop):
    def update_step(self, gradient: Tensor, variable: tf.Variable, learning_rate: Tensor) -> None:
        if self.centered or self.momentum or not isinstance(gradient, tf.IndexedSlices):
            super().update_step(tf.convert_to_tensor(gradient), variable, learning_rate)
            return
        square = self._velocities[self._get_variable_index(variable)].value
        values, rows = _merge_rows(gradient)
        squares = self.rho * tf.gather(square, rows) + (1 - self.rho) * tf.square(values)
        change = tf.cast(learning_rate, variable.dtype) * values * tf.math.rsqrt(squares + self.epsilon)
        self.assign(square, tf.IndexedSlices(squares, rows))
        self.assign_sub(variable, tf.IndexedSlices(change, rows))


@register
class SparseAdadelta(keras.optimizers.Adadelta):
    def update_step(self, gradient: Tensor, variable: tf.Variable, learning_rate: Tensor) -> None:
        index = self._get_variable_index(variable)
        arguments = {
            "var": variable.handle,
            "accum": self._accumulated_grads[index].value.handle,
            "accum_update": self._accumulated_delta_vars[index].value.handle,
            "lr": tf.cast(learning_rate, variable.dtype),
            "rho": self.rho,
            "epsilon": self.epsilon,
        }
        if isinstance(gradient, tf.IndexedSlices):
            values, rows = _merge_rows(gradient)
            tf.raw_ops.ResourceSparseApplyAdadelta(**arguments, grad=values, indices=rows)
        else:
            tf.raw_ops.ResourceApplyAdadelta(**arguments, grad=gradient)


OPTIMIZERS = {"adam": SparseAdam, "rmsprop": SparseRMSprop, "adadelta": SparseAdadelta}
