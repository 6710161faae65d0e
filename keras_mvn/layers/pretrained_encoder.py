from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from keras_mvn.layers import transformer_format_1
from keras_mvn.layers.common import Shape, Tensor, gather_rows, register
from keras_mvn.layers.transformer import TransformerSpec, layer_outputs
from keras_mvn.layers.transformer_layer import TensorFlowSteps, TransformerLayer


@register
class PretrainedEncoder(TransformerLayer):
    """A transformer to fine-tune: `(batch, steps)` ids of an `EncoderTokenizer` to `(batch, steps, width)` rows.

    It puts the start and end marks around each text, and leaves their rows out of the result. The token table never
    trains: updating it would take much of each step, and words that the training texts lack would be left behind.
    `load_encoder` makes one with pretrained weights.

    Args:
        spec: The transformer's sizes.
    """

    def __init__(self, spec: TransformerSpec | Mapping[str, Any], **kwargs: Any) -> None:
        super().__init__(spec, **kwargs)
        self.width = self.spec.width
        self.dropout = keras.layers.Dropout(self.spec.dropout, dtype=self.dtype_policy, name="transformer_dropout")
        for name, shape in self.spec.weight_shapes().items():
            self.add_named_weight(name, shape, trainable=name != "token_table")

    def call(self, ids: Tensor, training: bool = False) -> Tensor:
        steps = TensorFlowSteps(self, ids, training and self.trainable)
        *_, rows = layer_outputs(steps, self.spec.num_layers)
        return gather_rows(rows, steps.packed_places[:, len(self.spec.opening_ids) : -1])

    def compute_output_spec(self, ids: keras.KerasTensor, training: bool = False) -> keras.KerasTensor:
        return keras.KerasTensor(self.compute_output_shape(ids.shape), self.compute_dtype)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape, self.width)

    def drop(self, values: Tensor, training: bool) -> Tensor:
        return self.dropout(values, training=True) if training else values

    def token_vectors(self) -> np.ndarray:
        """The `(vocabulary_size, width)` token table, indexed by the encoder's own ids."""
        return self.named_weights["token_table"].numpy()

    def load_own_variables(self, store: Any) -> None:
        self.assign(store if len(store) else transformer_format_1.read_arrays(store, self.spec))

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> PretrainedEncoder:
        return cls(**(transformer_format_1.migrate_config(config) if "backbone" in config else config))
