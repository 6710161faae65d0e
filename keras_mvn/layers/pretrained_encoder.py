from typing import Any

import keras
import tensorflow as tf

from keras_mvn.errors import import_extra
from keras_mvn.layers.common import Shape, Tensor, register


@register
class PretrainedEncoder(keras.layers.Layer):
    """Runs a KerasHub transformer on the `(batch, steps)` ids of an `EncoderTokenizer`, giving `(batch, steps, dim)`.

    It puts the start and end marks around each text, and leaves their rows out of the result. The token table never
    trains: sweeping it would take much of each step, and words that the training texts lack would be left behind.

    Args:
        backbone: A BERT, DistilBERT, RoBERTa or XLM-RoBERTa backbone.
        start_id, end_id: The encoder's own ids for its marks.
    """

    def __init__(self, backbone: keras.Model, start_id: int, end_id: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.backbone = backbone
        self.start_id = start_id
        self.end_id = end_id
        backbone.token_embedding.trainable = False
        if hasattr(backbone, "pooled_dense"):  # BERT's own classifier input, which nothing here reads.
            backbone.pooled_dense.trainable = False
        self.built = True

    def call(self, ids: Tensor, training: bool = False) -> Tensor:
        lengths = tf.reduce_sum(tf.cast(tf.not_equal(ids, 0), tf.int32), axis=1, keepdims=True)
        own = tf.pad(tf.maximum(ids - 1, 0), [[0, 0], [1, 1]], constant_values=self.start_id)
        steps = tf.range(tf.shape(own)[1])
        inputs = {
            "token_ids": tf.where(steps > lengths, self.end_id, own),
            "padding_mask": tf.cast(steps <= lengths + 1, tf.int32),
            "segment_ids": tf.zeros_like(own),
        }
        rows = self.backbone({name: inputs[name] for name in self.backbone.input}, training=training and self.trainable)
        return (rows["sequence_output"] if isinstance(rows, dict) else rows)[:, 1:-1]

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape, self.backbone.hidden_dim)

    def copy(self) -> "PretrainedEncoder":
        """The same weights in a new layer, under the current precision policy and strategy."""
        backbone = type(self.backbone).from_config({**self.backbone.get_config(), "dtype": None, "trainable": True})
        for target, source in zip(backbone.weights, self.backbone.weights, strict=True):
            target.assign(source.numpy())
        return PretrainedEncoder(backbone, self.start_id, self.end_id, name=self.name)

    def get_config(self) -> dict[str, Any]:
        marks = {"start_id": self.start_id, "end_id": self.end_id}
        return {**super().get_config(), "backbone": keras.saving.serialize_keras_object(self.backbone), **marks}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "PretrainedEncoder":
        import_extra("keras_hub", "encoder", "A model with an encoder")
        return cls(**{**config, "backbone": keras.saving.deserialize_keras_object(config["backbone"])})
