"""Raw strings to probabilities."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from keras_mvn.inference.folded import fold
from keras_mvn.inference.grouping import map_by_length, tokenize_in_groups
from keras_mvn.layers.common import Tensor
from keras_mvn.models.text_model import TextModel, length_limits
from keras_mvn.text.normalization import as_strings


class Predictor:
    """A snapshot of a trained model, folded where its network allows, traced once for texts of any number and size."""

    def __init__(self, model: TextModel) -> None:
        self.model = model
        self.limits = length_limits(model.tokenizer, model.network)
        self.network = fold(model.network)
        traced = tf.function(self.graph, autograph=False)
        self._run = traced.get_concrete_function(tf.TensorSpec([None], tf.string))

    def graph(self, texts: Tensor) -> list[Tensor]:
        """The probabilities, and whether each text was too long to be read whole."""
        specs = [tf.TensorSpec([None, self.model.network.num_classes]), tf.TensorSpec([None], tf.bool)]
        ids, lengths, cut = tokenize_in_groups(self.model.tokenizer, texts)
        probabilities, unread = map_by_length(self._classify, ids, lengths, self.model.tokenizer.max_tokens, specs)
        return [probabilities, cut | unread]

    def _classify(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        model = self.model
        probabilities = model.blend(self.network.logits(ids), None if model.ngrams is None else model.ngrams(ids))
        return probabilities, model.network.unread(ids)

    def __call__(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        probabilities, cut = self._run(as_strings(texts))
        return probabilities.numpy(), cut.numpy()
