"""The whole classifier as one Keras model, from raw strings to probabilities."""

from typing import Any

import keras

from keras_mvn.layers.common import Tensor, register
from keras_mvn.layers.ngram_branch import NgramBranch
from keras_mvn.models.network import Network
from keras_mvn.text import Tokenizer


def length_limits(tokenizer: Tokenizer, network: Network) -> str:
    """The settings that can cut a text short, for messages."""
    sentences = f" or max_sentences={network.settings.max_sentences}" if network.reads_sentences else ""
    return f"max_tokens={tokenizer.max_tokens}{sentences}"


@register
class TextModel(keras.Model):
    """Maps `(batch,)` strings to the softmax of `network_weight * network + ngrams`.

    `network_weight`, with the scale of the n-gram branch's own weights, blends the two and calibrates the result.
    """

    def __init__(
        self,
        tokenizer: Tokenizer,
        network: Network,
        ngrams: NgramBranch | None = None,
        network_weight: float = 1.0,
        name: str = "text_model",
    ) -> None:
        self.tokenizer = tokenizer
        self.network = network
        self.ngrams = ngrams
        self.network_weight = network_weight
        texts = keras.Input((), dtype="string", name="text")
        ids = tokenizer(texts)
        probabilities = self.blend(network.logits(ids), None if ngrams is None else ngrams(ids))
        super().__init__(inputs=texts, outputs=probabilities, name=name)

    def blend(self, network_logits: Tensor, ngram_scores: Tensor | None) -> Tensor:
        logits = self.network_weight * keras.ops.cast(network_logits, "float32")
        return keras.ops.softmax(logits if ngram_scores is None else logits + ngram_scores)

    def get_config(self) -> dict[str, Any]:
        parts = {"tokenizer": self.tokenizer, "network": self.network, "ngrams": self.ngrams}
        return {**keras.saving.serialize_keras_object(parts), "network_weight": self.network_weight, "name": self.name}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "TextModel":
        return cls(**keras.saving.deserialize_keras_object(config))
