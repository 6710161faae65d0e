"""The second stage of a model: a pretrained encoder that reads the texts which the fast stage is unsure of."""

from dataclasses import asdict
from typing import Any

import keras
import numpy as np

from keras_mvn.layers.common import Tensor, register, save_compactly
from keras_mvn.models.familiarity import NEARNESS, NEVER_UNKNOWN, TrainingSubspace, UnknownScore
from keras_mvn.text import BaseTokenizer

LAYERS = ("tokenizer", "network", "subspace")


@register
class EncoderHead(keras.layers.Layer):
    """A linear classifier on the vector that a frozen encoder gives each text.

    Args:
        transformer: A `FrozenEncoder`, from `(batch, steps)` ids to `(batch, width)` vectors.
        num_classes: Number of logits.
    """

    def __init__(self, transformer: keras.layers.Layer, num_classes: int, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.transformer = transformer
        self.num_classes = num_classes
        self.kernel = self.add_weight(name="kernel", shape=(transformer.width, num_classes), initializer="zeros")
        self.bias = self.add_weight(name="bias", shape=(num_classes,), initializer="zeros")
        # The mean of the training texts' vectors. Only further training reads it.
        self.centre = self.add_weight(name="centre", shape=(transformer.width,), initializer="zeros", trainable=False)
        self.built = True

    def call(self, vectors: Tensor) -> Tensor:
        return keras.ops.matmul(vectors, self.kernel) + self.bias

    def logits(self, ids: Tensor, rows: Tensor | None = None) -> Tensor:
        """`rows` are the transformer's output for `ids`, for a caller that has computed it already."""
        return self(self.transformer(ids) if rows is None else rows)

    def token_attention(self, ids: Tensor, rows: Tensor | None = None) -> dict[str, Tensor]:
        """Mean pooling has no attention to show."""
        return {}

    def save_own_variables(self, store: Any) -> None:
        save_compactly(self, store)

    def get_config(self) -> dict[str, Any]:
        transformer = keras.saving.serialize_keras_object(self.transformer)
        return {**super().get_config(), "transformer": transformer, "num_classes": self.num_classes}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> EncoderHead:
        return cls(**{**config, "transformer": keras.saving.deserialize_keras_object(config["transformer"])})


@register
class EncoderStage(keras.layers.Layer):
    """Maps `(batch, steps)` ids and the fast stage's logits to the `logits` of both stages, and any `nearness`.

    Args:
        tokenizer: The encoder's own tokeniser.
        network: An `EncoderHead`, or a view network on a fine-tuned transformer.
        fast_weight, encoder_weight: What each stage's logits are multiplied by before they are added.
        offset: Added to the sum: one number, or one for each class.
        gate: At the effort `auto`, a text reaches this stage if the fast stage's confidence is below this.
        unknown: How this stage tells unknown texts.
        subspace: Gives the nearness of a frozen encoder's embedding to those of the training texts.
    """

    def __init__(
        self,
        tokenizer: BaseTokenizer,
        network: Any,
        fast_weight: float,
        encoder_weight: float,
        offset: Any = 0.0,
        gate: float = 2.0,
        unknown: UnknownScore = NEVER_UNKNOWN,
        subspace: TrainingSubspace | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"name": "encoder_stage", **kwargs, "dtype": "float32"})
        self.tokenizer = tokenizer
        self.network = network
        self.fast_weight = fast_weight
        self.encoder_weight = encoder_weight
        self.offset = np.asarray(offset, np.float32)
        self.gate = gate
        self.unknown = unknown
        self.subspace = subspace
        self.supports_jit = False
        self.built = True

    def call(self, ids: Tensor, fast_logits: Tensor, rows: Tensor | None = None) -> dict[str, Tensor]:
        rows = self.network.transformer(ids) if rows is None else rows
        own = keras.ops.cast(self.network.logits(ids, rows), "float32")
        logits = self.fast_weight * fast_logits + self.encoder_weight * own + self.offset
        return {"logits": logits} if self.subspace is None else {"logits": logits, NEARNESS: self.subspace(rows)}

    def compute_output_spec(self, ids: Tensor, fast_logits: Tensor, rows: Tensor | None = None) -> dict[str, Tensor]:
        nearness = {} if self.subspace is None else {NEARNESS: keras.KerasTensor(ids.shape[:1], "float32")}
        return {"logits": keras.KerasTensor(fast_logits.shape, "float32"), **nearness}

    def get_config(self) -> dict[str, Any]:
        layers = keras.saving.serialize_keras_object({name: getattr(self, name) for name in LAYERS})
        numbers = {name: getattr(self, name) for name in ("fast_weight", "encoder_weight", "gate")}
        return {
            **super().get_config(),
            **layers,
            **numbers,
            "offset": self.offset.tolist(),
            "unknown": asdict(self.unknown),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> EncoderStage:
        layers = {name: keras.saving.deserialize_keras_object(config[name]) for name in LAYERS}
        return cls(**{**config, **layers, "unknown": UnknownScore(**config["unknown"])})
