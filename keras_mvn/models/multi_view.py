"""The Multi-View Network of Guo, Cherry and Su (2017)."""

import keras
from keras import ops

from keras_mvn.layers import ConvolutionRows, DistinctTokens, TokenDropout, ViewChain, ViewSelector
from keras_mvn.layers.common import Tensor, register
from keras_mvn.models.network import Network


class ViewNetwork(Network):
    """Token ids to views. A subclass says how the views are classified."""

    def make_layers(self) -> None:
        settings = self.settings
        self.distinct_tokens = DistinctTokens(name="distinct_tokens")
        self.token_dropout = TokenDropout(settings.token_dropout, name="mask")
        self.embedding_dropout = keras.layers.Dropout(settings.embedding_dropout or 0, name="embedding_dropout")
        self.projection = keras.layers.Dense(settings.view_dim, activation="tanh", name="projection")
        self.convolutions = ConvolutionRows(name="convolutions") if settings.convolutions else None
        self.selector = ViewSelector(settings.views, settings.selector_dim, settings.word_order, name="selections")
        self.chain = ViewChain(settings.links, name="views")

    def token_rows(self, ids: Tensor, training: bool = False) -> Tensor:
        return self.projection(self.embedding_dropout(self.embedding(ids), training=training))

    def views(self, ids: Tensor, training: bool = False) -> Tensor:
        """The `(batch, views, view_dim)` views of `(batch, steps)` ids."""
        tokens, positions = self.distinct_tokens(ids)
        table, mask = self.token_rows(tokens, training), self.token_dropout(ids, training=training)
        return self.chain(self.select(table, positions, mask))

    def select(self, table: Tensor, positions: Tensor, mask: Tensor) -> Tensor:
        if self.convolutions is None:
            return self.selector(table, positions, mask=mask)
        return self.selector(table, positions, self.convolutions(table, positions, mask=mask), mask=mask)

    def classify(self, views: Tensor) -> Tensor:
        """Views to logits."""
        raise NotImplementedError

    def logits(self, ids: Tensor) -> Tensor:
        return self.classify(self.views(ids))


@register
class MultiViewNetwork(ViewNetwork):
    """The views, joined and classified by a two-layer perceptron.

    >>> model = MultiViewNetwork(vocabulary_size=100, num_classes=3, views=8, convolutions=True)
    >>> model.output_shape
    (None, 3)
    """

    architecture = "mvn"

    def make_layers(self) -> None:
        super().make_layers()
        self.hidden = keras.layers.Dense(self.settings.hidden_dim, activation="tanh", name="hidden")
        self.dropout = keras.layers.Dropout(self.settings.dropout, name="dropout")
        self.scores = keras.layers.Dense(self.num_classes, name="logits")

    def classify(self, views: Tensor) -> Tensor:
        joined = ops.reshape(views, (-1, self.settings.views * self.settings.view_dim))
        return self.scores(self.dropout(self.hidden(joined)))
