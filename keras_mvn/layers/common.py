"""Pieces that several layers share."""

from typing import Any

import keras
import tensorflow as tf

if keras.backend.backend() != "tensorflow":
    raise ImportError("keras-mvn needs Keras's TensorFlow backend. Set KERAS_BACKEND=tensorflow.")

Tensor = Any  # A TensorFlow tensor, or a symbolic Keras one.
Shape = tuple[int | None, ...]

register = keras.saving.register_keras_serializable(package="keras_mvn")

MASKED_SCORE = -1e4  # Finite in float16.


def require_positive(**arguments: int) -> None:
    for name, value in arguments.items():
        if value < 1:
            raise ValueError(f"`{name}` must be at least 1, got {value}.")


def stated_mode(training: bool | None) -> dict[str, bool]:
    """The `training` keyword for a layer's call, or no keyword if it is None.

    A functional model keeps whatever value a layer was connected with, even None, and would then never use dropout.
    """
    return {} if training is None else {"training": training}


def masked_softmax(scores: Tensor, mask: Tensor | None) -> Tensor:
    """Softmax over the last axis. Masked places get exactly zero, even when all are masked."""
    if mask is None:
        return tf.nn.softmax(scores)
    keep = tf.cast(mask, scores.dtype)
    return tf.nn.softmax(scores * keep + MASKED_SCORE * (1 - keep)) * keep


def as_table(rows: Tensor, positions: Tensor | None) -> tuple[Tensor, Tensor]:
    """Feature rows as a `(rows, dim)` table with `(batch, steps)` positions in it, unless they already are."""
    if positions is not None:
        return rows, positions
    batch, steps = tf.shape(rows)[0], tf.shape(rows)[1]
    return tf.reshape(rows, (batch * steps, rows.shape[-1])), tf.reshape(tf.range(batch * steps), (batch, steps))


@tf.custom_gradient
def gather_rows(table: Tensor, positions: Tensor) -> Any:
    """`tf.gather` with a dense gradient, for a computed table that is small and whose rows repeat."""

    def gradient(upstream: Tensor) -> tuple[Tensor, None]:
        return tf.math.unsorted_segment_sum(upstream, positions, tf.shape(table)[0]), None

    return tf.gather(table, positions), gradient


def save_compactly(layer: keras.layers.Layer, store: Any) -> None:
    """Stores a layer's own weights in half the space when that loses nothing."""
    for index, variable in enumerate([*layer._trainable_variables, *layer._non_trainable_variables]):
        values = variable.numpy()
        halved = values.astype("float16") if values.dtype == "float32" else values
        store[str(index)] = halved if (halved == values).all() else values
