"""The convolutional network of Kim (2014)."""

import keras
from keras import ops

from keras_mvn.layers import ConvolutionRows, DistinctTokens, TokenDropout
from keras_mvn.layers.common import Tensor, register
from keras_mvn.models.network import Network

WINDOWS = (3, 4, 5)


@register
class ConvolutionalNetwork(Network):
    """Filters over three, four and five tokens, max-pooled over the text, then dropout and a softmax.

    >>> ConvolutionalNetwork(vocabulary_size=100, num_classes=3).output_shape
    (None, 3)
    """

    architecture = "cnn"
    arguments = (*Network.arguments, "filters")

    def make_layers(self) -> None:
        settings = self.settings
        self.distinct_tokens = DistinctTokens(name="distinct_tokens")
        self.token_dropout = TokenDropout(settings.token_dropout, name="mask")
        # The maximum over a long text would saturate tanh, and nothing would be learnt.
        self.convolutions = ConvolutionRows(WINDOWS, settings.filters, "relu", name="convolutions")
        self.dropout = keras.layers.Dropout(settings.dropout, name="dropout")
        self.scores = keras.layers.Dense(self.num_classes, name="logits")

    def logits(self, ids: Tensor) -> Tensor:
        tokens, positions = self.distinct_tokens(ids)
        rows = self.convolutions(self.embedding(tokens), positions, mask=self.token_dropout(ids))
        return self.scores(self.dropout(ops.reshape(rows, (-1, len(WINDOWS) * self.settings.filters))))
