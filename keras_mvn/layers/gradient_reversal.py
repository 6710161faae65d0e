from typing import Any

import keras
import tensorflow as tf
from keras.optimizers.schedules import LearningRateSchedule

from keras_mvn.layers.common import Shape, Tensor, register

type Strength = float | LearningRateSchedule | dict[str, Any]  # The dictionary is a serialised schedule.


@register
class GradientReversal(keras.layers.Layer):
    """Passes its input on unchanged, and multiplies the gradient by `-strength` (Ganin and Lempitsky, 2015).

    Args:
        strength: A number, or any Keras learning-rate schedule. A schedule is given the number of earlier calls with
            `training=True`, which is saved with the weights.

    >>> x = tf.Variable(3.0)
    >>> with tf.GradientTape() as tape:
    ...     y = GradientReversal(0.5)(x * 1)
    >>> float(y), float(tape.gradient(y, x))
    (3.0, -0.5)
    """

    def __init__(self, strength: Strength = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.strength: Any = keras.saving.deserialize_keras_object(strength) if isinstance(strength, dict) else strength
        if not callable(self.strength) and self.strength < 0:
            raise ValueError(f"`strength` must be at least 0, got {strength}. The layer supplies the minus sign.")
        self.supports_masking = True

    def build(self, input_shape: Shape) -> None:
        if callable(self.strength):
            self.step = self.add_weight(
                name="step",
                shape=(),
                dtype="int64",
                initializer="zeros",
                trainable=False,
                aggregation="only_first_replica",
            )

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        strength = self.strength
        if callable(strength):
            strength = strength(tf.cast(self.step, "float32"))
            if training:
                self.step.assign(self.step + 1)
        return _scale_gradient(inputs, -tf.cast(strength, inputs.dtype))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "strength": keras.saving.serialize_keras_object(self.strength)}


@tf.custom_gradient
def _scale_gradient(inputs: Tensor, factor: Tensor) -> Any:
    return tf.identity(inputs), lambda upstream: (upstream * factor, None)
