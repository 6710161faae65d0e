"""Optimisers that update only the embedding rows a batch touched. Keras's own sweep the whole table each step."""

from typing import Any

import keras
import tensorflow as tf

from keras_mvn.layers.common import Tensor, register
from keras_mvn.training.schedule import Schedule

WARM_UP_SHARE = 0.1


class _SparseOptimizer(keras.optimizers.Optimizer):
    """The running averages of untouched rows stand still. All else is as in the Keras class of the same name.

    Args:
        embedding_rate: Multiplies the learning rate of embedding rows; by default 1.
    """

    unsupported: tuple[str, ...] = ()

    def __init__(self, *args: Any, embedding_rate: float | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for option in self.unsupported:
            if getattr(self, option):
                raise ValueError(f"{type(self).__name__} does not support `{option}`. Use the Keras optimiser.")
        self.embedding_rate = 1.0 if embedding_rate is None else embedding_rate
        self._factors: dict[int, float] = {}

    def scale_rate(self, variables: list[keras.Variable], factor: float) -> None:
        """Multiplies the learning rate of these variables, once the optimiser is built."""
        self._factors = {self._get_variable_index(variable): factor for variable in variables}

    def update_step(self, gradient: Tensor, variable: tf.Variable, learning_rate: Tensor) -> None:
        rate = tf.cast(learning_rate, variable.dtype) * self._factors.get(self._get_variable_index(variable), 1.0)
        if not isinstance(gradient, tf.IndexedSlices):
            self.update_all(gradient, variable, rate)
            return
        # A row is named twice when several replicas saw the same token.
        rows, places = tf.unique(gradient.indices)
        merged = tf.math.unsorted_segment_sum(gradient.values, places, tf.size(rows))
        change = self.row_changes(merged, rows, variable, rate * self.embedding_rate)
        # TensorFlow copies rows far quicker than it subtracts them in place.
        self.assign(variable, tf.IndexedSlices(tf.gather(variable, rows) - change, rows))

    def update_all(self, gradient: Tensor, variable: tf.Variable, rate: Tensor) -> None:
        """Where TensorFlow has a fused kernel, a subclass uses it in place of Keras's dozen passes."""
        super().update_step(gradient, variable, rate)

    def row_changes(self, gradient: Tensor, rows: Tensor, variable: tf.Variable, rate: Tensor) -> Tensor:
        """What to subtract from these rows. It also moves their running averages."""
        raise NotImplementedError

    def average_rows(self, slots: Any, variable: tf.Variable, rows: Tensor, values: Tensor, decay: float) -> Tensor:
        """Moves some rows of a running average towards `values`, and returns them."""
        slot = slots[self._get_variable_index(variable)]
        averages = decay * tf.gather(slot.value, rows) + (1 - decay) * values
        self.assign(slot, tf.IndexedSlices(averages, rows))
        return averages

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "embedding_rate": self.embedding_rate}


@register
class SparseAdam(_SparseOptimizer, keras.optimizers.Adam):
    unsupported = ("amsgrad",)

    def _powers(self, dtype: tf.DType) -> tuple[Tensor, Tensor]:
        step = tf.cast(self.iterations + 1, dtype)
        return self.beta_1**step, self.beta_2**step

    def update_all(self, gradient: Tensor, variable: tf.Variable, rate: Tensor) -> None:
        index, (power_1, power_2) = self._get_variable_index(variable), self._powers(variable.dtype)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self._momentums[index].value.handle,
            v=self._velocities[index].value.handle,
            beta1_power=power_1,
            beta2_power=power_2,
            lr=rate,
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=gradient,
        )

    def row_changes(self, gradient: Tensor, rows: Tensor, variable: tf.Variable, rate: Tensor) -> Tensor:
        power_1, power_2 = self._powers(variable.dtype)
        means = self.average_rows(self._momentums, variable, rows, gradient, self.beta_1)
        squares = self.average_rows(self._velocities, variable, rows, tf.square(gradient), self.beta_2)
        return means * (rate * tf.sqrt(1 - power_2) / (1 - power_1)) / (tf.sqrt(squares) + self.epsilon)


@register
class SparseRMSprop(_SparseOptimizer, keras.optimizers.RMSprop):
    unsupported = ("centered", "momentum")

    def row_changes(self, gradient: Tensor, rows: Tensor, variable: tf.Variable, rate: Tensor) -> Tensor:
        squares = self.average_rows(self._velocities, variable, rows, tf.square(gradient), self.rho)
        return rate * gradient * tf.math.rsqrt(squares + self.epsilon)


@register
class SparseAdadelta(_SparseOptimizer, keras.optimizers.Adadelta):
    def update_all(self, gradient: Tensor, variable: tf.Variable, rate: Tensor) -> None:
        index = self._get_variable_index(variable)
        tf.raw_ops.ResourceApplyAdadelta(
            var=variable.handle,
            accum=self._accumulated_grads[index].value.handle,
            accum_update=self._accumulated_delta_vars[index].value.handle,
            lr=rate,
            rho=self.rho,
            epsilon=self.epsilon,
            grad=gradient,
        )

    def row_changes(self, gradient: Tensor, rows: Tensor, variable: tf.Variable, rate: Tensor) -> Tensor:
        squares = self.average_rows(self._accumulated_grads, variable, rows, tf.square(gradient), self.rho)
        earlier = tf.gather(self._accumulated_delta_vars[self._get_variable_index(variable)].value, rows)
        change = gradient * tf.sqrt(earlier + self.epsilon) * tf.math.rsqrt(squares + self.epsilon)
        self.average_rows(self._accumulated_delta_vars, variable, rows, tf.square(change), self.rho)
        return rate * change


OPTIMIZERS = {"adam": SparseAdam, "rmsprop": SparseRMSprop, "adadelta": SparseAdadelta}


def make_optimizer(name: str, schedule: Schedule, steps_per_epoch: int = 0) -> _SparseOptimizer:
    rate = schedule.learning_rate
    if schedule.anneals:
        steps = steps_per_epoch * (schedule.epochs or 1)
        warm_up = int(WARM_UP_SHARE * steps) + 1
        rate = keras.optimizers.schedules.CosineDecay(rate / warm_up, steps, warmup_target=rate, warmup_steps=warm_up)
    return OPTIMIZERS[name](rate, embedding_rate=schedule.embedding_rate)
