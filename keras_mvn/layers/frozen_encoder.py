import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_mvn.layers.common import Tensor, register
from keras_mvn.layers.transformer import TransformerSpec, layer_outputs
from keras_mvn.layers.transformer_layer import TensorFlowSteps, TransformerLayer

LARGEST_INT8 = 127


def scale_axis(name: str) -> int | None:
    """The axis along which an int8 weight has its scales: a token's row or an output's column. None if it is float."""
    return 0 if name == "token_table" else 1 if name.endswith("_kernel") else None


def quantize(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A transformer's weights with the token table and the kernels in int8, each beside its `<name>_scale`."""
    quantized = {}
    for name, array in arrays.items():
        quantized[name] = array
        if (axis := scale_axis(name)) is not None and array.dtype != np.int8:
            largest = np.maximum(array.max(1 - axis, keepdims=True), -array.min(1 - axis, keepdims=True))
            scale = np.where(largest > 0, largest / LARGEST_INT8, 1)
            steps = array / scale
            quantized[name] = np.rint(steps, out=steps).astype(np.int8, order="C")
            quantized[f"{name}_scale"] = scale.ravel()
    return quantized


@register
class FrozenEncoder(TransformerLayer):
    """A transformer with int8 weights that never train: `(batch, steps)` ids to `(batch, width)` text embeddings.

    An embedding joins the mean rows of the chosen layers, marks included, each scaled to length 1. The weights are
    expanded as they are used, and the arithmetic is in float32. `load_frozen_encoder` makes a pretrained one.

    Args:
        spec: The transformer's sizes.
        pooled_layers: The layers to pool, counted from 1. Those after the last of them are left out.
    """

    def __init__(self, spec: TransformerSpec | Mapping[str, Any], pooled_layers: Sequence[int], **kwargs: Any) -> None:
        super().__init__(spec, **{**kwargs, "dtype": "float32"})
        if not pooled_layers or not all(1 <= layer <= self.spec.num_layers for layer in pooled_layers):
            raise ValueError(f"`pooled_layers` must lie between 1 and {self.spec.num_layers}, got {pooled_layers}.")
        self.pooled_layers = tuple(pooled_layers)
        self.spec = dataclasses.replace(self.spec, num_layers=max(pooled_layers))
        self.width = self.spec.width * len(pooled_layers)
        for name, shape in self.spec.weight_shapes().items():
            axis = scale_axis(name)
            self.add_named_weight(name, shape, dtype="float32" if axis is None else "int8", trainable=False)
            if axis is not None:
                self.add_named_weight(f"{name}_scale", (shape[axis],), trainable=False)

    def call(self, ids: Tensor) -> Tensor:
        steps = TensorFlowSteps(self, ids)
        outputs = dict(enumerate(layer_outputs(steps, self.spec.num_layers), start=1))
        sums = (tf.math.unsorted_segment_sum(outputs[n], steps.texts, tf.shape(ids)[0]) for n in self.pooled_layers)
        return tf.concat([tf.math.l2_normalize(rows, axis=1) for rows in sums], axis=1)

    def compute_output_spec(self, ids: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor((ids.shape[0], self.width), "float32")

    def look_up(self, ids: Tensor) -> Tensor:
        return tf.cast(super().look_up(ids), tf.float32) * tf.gather(self.weight("token_table_scale"), ids)[:, None]

    def kernel(self, name: str) -> Tensor:
        return super().kernel(name) * self.weight(f"{name}_scale")

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "pooled_layers": list(self.pooled_layers)}
