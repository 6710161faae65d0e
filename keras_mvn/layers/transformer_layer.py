"""What the fine-tuned and the frozen encoder share: named weights, and the transformer's steps in TensorFlow."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_mvn.layers.common import MASKED_SCORE, Tensor, gather_rows
from keras_mvn.layers.transformer import ATTENTION_INPUTS, TransformerSpec


class TransformerLayer(keras.layers.Layer):
    """The base of `PretrainedEncoder` and `FrozenEncoder`. Its weights are zeros until they are assigned or loaded.

    Args:
        spec: The transformer's sizes, as a `TransformerSpec` or a dictionary of its fields.
    """

    def __init__(self, spec: TransformerSpec | Mapping[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.spec = spec if isinstance(spec, TransformerSpec) else TransformerSpec(**spec)
        self.supports_jit = False  # Packing makes shapes depend on the values of the ids.
        self.named_weights: dict[str, keras.Variable] = {}
        self.built = True

    def add_named_weight(self, name: str, shape: tuple[int, ...], **kwargs: Any) -> None:
        self.named_weights[name] = self.add_weight(shape, "zeros", name=name, autocast=False, **kwargs)

    def weight(self, name: str) -> Tensor:
        return tf.convert_to_tensor(self.named_weights[name])

    def look_up(self, ids: Tensor) -> Tensor:
        """The float32 rows of the token table for the encoder's own `ids`."""
        return tf.gather(self.named_weights["token_table"].value, ids)

    def kernel(self, name: str) -> Tensor:
        """The kernel of that name, ready for a matrix product."""
        return tf.cast(self.weight(name), self.compute_dtype)

    def drop(self, values: Tensor, training: bool) -> Tensor:
        """Dropout, in an encoder that trains."""
        return values

    def arrays(self) -> dict[str, np.ndarray]:
        """The value of each weight, by name."""
        return {name: variable.numpy() for name, variable in self.named_weights.items()}

    def assign(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Sets every weight to the array of its name."""
        for name, variable in self.named_weights.items():
            variable.assign(arrays[name])

    def copy(self) -> Any:
        """The same weights in a new layer, under the current precision policy and strategy."""
        layer = self.from_config({**self.get_config(), "dtype": None, "trainable": True})
        layer.assign(self.arrays())
        return layer

    def digest(self) -> str:
        """A hash that differs between any two encoders that answer differently, and survives saving."""
        config = {key: value for key, value in self.get_config().items() if key not in ("name", "dtype", "trainable")}
        digest = hashlib.sha256(json.dumps(config, sort_keys=True).encode())
        for array in self.arrays().values():
            digest.update(array.data)
        return digest.hexdigest()

    def save_own_variables(self, store: Any) -> None:
        for name, array in self.arrays().items():
            store[name] = array

    def load_own_variables(self, store: Any) -> None:
        self.assign(store)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "spec": dataclasses.asdict(self.spec)}


class TensorFlowSteps:
    """The `Steps` of a transformer on one batch of `(batch, steps)` ids from an `EncoderTokenizer`.

    Attributes:
        texts: For each packed row, the index of its text.
        packed_places: For each `(batch, steps + added tokens)` place, its packed row. Padding repeats the last one.
    """

    def __init__(self, layer: TransformerLayer, ids: Tensor, training: bool = False) -> None:
        self.layer, self.training = layer, training
        spec = layer.spec
        ids = tf.cast(ids, tf.int32)
        opening = tf.tile([spec.opening_ids], [tf.shape(ids)[0], 1])
        own = tf.pad(tf.concat([opening, ids - 1], axis=1), [[0, 0], [0, 1]])
        ends = tf.math.count_nonzero(ids, axis=1, keepdims=True, dtype=tf.int32) + len(spec.opening_ids)
        steps = tf.range(tf.shape(own)[1])
        real = steps <= ends
        places = tf.cast(tf.where(real), tf.int32)
        self.texts, self.positions = tf.unstack(places, 2, axis=1)
        self.tokens = tf.gather_nd(tf.where(steps < ends, own, spec.end_id), places)
        self.packed_places = tf.cumsum(ends + 1, exclusive=True) + tf.minimum(steps, ends)
        self.mask = tf.cast(tf.where(real, 0.0, MASKED_SCORE), layer.compute_dtype)[:, None, None]
        # With these indices one gather both pads the rows and puts the heads first, and another undoes that.
        heads = tf.range(spec.num_heads)
        self.to_heads = self.packed_places[:, None] * spec.num_heads + heads[:, None]
        self.from_heads = (self.texts[:, None] * spec.num_heads + heads) * tf.size(steps) + self.positions[:, None]

    def embed(self) -> Tensor:
        rows = self.layer.look_up(self.tokens) + gather_rows(self.layer.weight("position_table"), self.positions)
        return self.layer.drop(self._normalize(rows, "embedding"), self.training)

    def attend(self, rows: Tensor, name: str) -> Tensor:
        spec = self.layer.spec
        size = spec.width // spec.num_heads
        query, key, value = (
            gather_rows(tf.reshape(self._dense(rows, f"{name}_{part}"), (-1, size)), self.to_heads)
            for part in ATTENTION_INPUTS
        )
        scores = tf.matmul(query, key, transpose_b=True) * size**-0.5 + self.mask
        mixed = tf.matmul(self.layer.drop(tf.nn.softmax(scores), self.training), value)
        return tf.reshape(gather_rows(tf.reshape(mixed, (-1, size)), self.from_heads), (-1, spec.width))

    def expand(self, rows: Tensor, name: str) -> Tensor:
        return tf.nn.gelu(self._dense(rows, name), self.layer.spec.approximate_gelu)

    def project(self, rows: Tensor, residual: Tensor, name: str) -> Tensor:
        return self._normalize(residual + self.layer.drop(self._dense(rows, name), self.training), name)

    def _dense(self, rows: Tensor, name: str) -> Tensor:
        bias = tf.cast(self.layer.weight(f"{name}_bias"), rows.dtype)
        return tf.nn.bias_add(tf.matmul(rows, self.layer.kernel(f"{name}_kernel")), bias)

    def _normalize(self, rows: Tensor, name: str) -> Tensor:
        rows = tf.cast(rows, tf.float32)
        rows -= tf.reduce_mean(rows, axis=1, keepdims=True)
        rows *= tf.math.rsqrt(tf.reduce_mean(tf.square(rows), axis=1, keepdims=True) + self.layer.spec.epsilon)
        rows = tf.nn.bias_add(rows * self.layer.weight(f"{name}_gamma"), self.layer.weight(f"{name}_beta"))
        return tf.cast(rows, self.layer.compute_dtype)
