"""Raw strings to probabilities."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import keras
import numpy as np
import tensorflow as tf

from keras_mvn.export.graph.folded import fold
from keras_mvn.export.graph.grouping import map_by_length, tokenize_in_groups
from keras_mvn.export.graph.int8 import Int8Layers
from keras_mvn.layers.common import Tensor
from keras_mvn.models.text_model import TextModel, length_limits
from keras_mvn.text.normalization import as_strings

logger = logging.getLogger(__name__)

TEXTS_AT_ONCE = 65_536
PROBABILITIES_AT_ONCE = 16_000_000


class GraphPredictor:
    """Traces `graph` once, for texts of any number and size. The export holds that same trace."""

    max_tokens: int
    multi_label = False

    def __init__(self, model: keras.Model, num_classes: int, int8_layers: Int8Layers) -> None:
        self.model, self.num_classes = model, num_classes
        self._int8_layers = int8_layers  # A trace does not keep its variables alive.
        with int8_layers.standing_in():
            function = tf.function(self.graph, autograph=False)
            self.traced = function.get_concrete_function(tf.TensorSpec([None], tf.string))

    def graph(self, texts: Tensor) -> list[Tensor]:
        """Outputs with a row for each text, the probabilities first."""
        raise NotImplementedError

    def probabilities(self, texts: Sequence[bytes]) -> np.ndarray:
        return self.traced(tf.constant(texts, tf.string))[0].numpy()


class Predictor(GraphPredictor):
    """A snapshot of a trained model, folded where its network allows. `int8` quantises its large tables."""

    def __init__(self, model: TextModel, int8: bool = False) -> None:
        self.limits = length_limits(model.tokenizer, model.network)
        self.max_tokens, self.multi_label = model.tokenizer.max_tokens, model.network.multi_label
        self.network = fold(model.network, int8)
        unfolded = [part for part in (self.network, model.ngrams) if isinstance(part, keras.layers.Layer)]
        super().__init__(model, model.network.num_classes, Int8Layers(*unfolded) if int8 else Int8Layers())

    def graph(self, texts: Tensor) -> list[Tensor]:
        """The probabilities, and whether each text was too long to be read whole."""
        specs = [tf.TensorSpec([None, self.num_classes]), tf.TensorSpec([None], tf.bool)]
        ids, lengths, cut = tokenize_in_groups(self.model.tokenizer, texts)
        probabilities, unread = map_by_length(self._classify, ids, lengths, self.max_tokens, specs)
        return [probabilities, cut | unread]

    def _classify(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        return self.model.blend(self.network.logits(ids), ids), self.model.network.unread(ids)

    def __call__(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        probabilities, cut = self.traced(as_strings(texts))
        return probabilities.numpy(), cut.numpy()

    @contextmanager
    def reporting_cuts(self) -> Iterator[Callable[[list[str]], Iterator[np.ndarray]]]:
        """Yields a function from texts to probabilities, in parts of bounded size. Warns once of all cut texts."""
        size, cut = min(TEXTS_AT_ONCE, PROBABILITIES_AT_ONCE // self.num_classes), 0

        def probabilities(texts: list[str]) -> Iterator[np.ndarray]:
            nonlocal cut
            for start in range(0, len(texts) or 1, size):
                part, was_cut = self(texts[start : start + size])
                cut += int(np.count_nonzero(was_cut))
                yield part

        yield probabilities
        if cut:
            logger.warning("%d texts were cut at %s. Train with a higher limit to read more.", cut, self.limits)
