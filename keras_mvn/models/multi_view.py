"""The Multi-View Network of Guo, Cherry and Su (2017)."""

from typing import ClassVar

import keras
from keras import ops

from keras_mvn.layers import ConvolutionRows, DistinctTokens, TokenDropout, ViewChain, ViewSelector
from keras_mvn.layers.byte_dropout import ByteDropout
from keras_mvn.layers.common import Tensor, register, stated_mode
from keras_mvn.models.network import Network


class ViewNetwork(Network):
    """Token ids to views. A subclass says how the views are classified."""

    arguments: ClassVar[tuple[str, ...]] = (
        *Network.arguments,
        *("views", "view_dim", "selector_dim", "links", "convolutions", "word_order", "pooling", "embedding_dropout"),
    )

    def make_layers(self) -> None:
        settings, self.folds = self.settings, self.transformer is None
        self.token_dropout = TokenDropout(settings.token_dropout, name="mask")
        if self.folds:
            self.distinct_tokens = DistinctTokens(name="distinct_tokens")
            self.embedding_dropout = ByteDropout(settings.embedding_dropout or 0, name="embedding_dropout")
            self.projection = keras.layers.Dense(settings.view_dim, activation="tanh", name="projection")
        self.has_views = self.folds or settings.pooling != "mean"
        if self.has_views:
            word_order = settings.word_order and self.folds  # A transformer's rows already reflect the word order.
            self.convolutions = ConvolutionRows(name="convolutions") if settings.convolutions else None
            self.selector = ViewSelector(settings.views, settings.selector_dim, word_order, name="selections")
            self.chain = ViewChain(settings.links, name="views")

    def token_rows(self, ids: Tensor, training: bool | None = None) -> Tensor:
        """Each token's feature row, for a network that `folds`."""
        return self.projection(self.embedding_dropout(self.embedding(ids), **stated_mode(training)))

    def feature_rows(self, ids: Tensor, training: bool | None = None, rows: Tensor | None = None) -> dict[str, Tensor]:
        """What the views select from, as the arguments of `ViewSelector`. `rows` stand in for the transformer's."""
        mask = self.token_dropout(ids, **stated_mode(training))
        if self.transformer is None:
            tokens, positions = self.distinct_tokens(ids)
            features = {"rows": self.token_rows(tokens, training), "positions": positions, "mask": mask}
        else:
            features = {"rows": self.transformer(ids, **stated_mode(training)) if rows is None else rows, "mask": mask}
        if self.has_views and self.convolutions is not None:
            features["extra_rows"] = self.convolutions(features["rows"], features.get("positions"), mask=mask)
        return features

    def views(self, ids: Tensor, training: bool | None = None, rows: Tensor | None = None) -> Tensor:
        """The `(batch, views, dim)` views of `(batch, steps)` ids."""
        features = self.feature_rows(ids, training, rows)
        rows = features.pop("rows")
        if self.has_views:
            return self.chain(self.selector(rows, **features))
        weights = ops.cast(ops.expand_dims(features["mask"], 1), rows.dtype)
        return ops.matmul(ops.divide(weights, ops.maximum(ops.sum(weights, axis=2, keepdims=True), 1)), rows)

    def token_attention(self, ids: Tensor, rows: Tensor | None = None) -> dict[str, Tensor]:
        if not self.has_views:
            return {}
        return {"view": self.selector.attention(**self.feature_rows(ids, rows=rows))[:, :, : ops.shape(ids)[1]]}

    def classify(self, views: Tensor) -> Tensor:
        """Views to logits."""
        raise NotImplementedError

    def logits(self, ids: Tensor, rows: Tensor | None = None) -> Tensor:
        """`rows` are the transformer's output for `ids`, for a caller that has computed it already."""
        return self.classify(self.views(ids, rows=rows))


@register
class MultiViewNetwork(ViewNetwork):
    """The views, joined and classified by a two-layer perceptron.

    >>> model = MultiViewNetwork(vocabulary_size=100, num_classes=3, views=8, convolutions=True)
    >>> model.output_shape
    (None, 3)
    """

    architecture = "mvn"
    arguments = (*ViewNetwork.arguments, "hidden_dim")

    def make_layers(self) -> None:
        super().make_layers()
        if self.has_views:
            self.hidden = keras.layers.Dense(self.settings.hidden_dim, activation="tanh", name="hidden")
        self.dropout = keras.layers.Dropout(self.settings.dropout, name="dropout")
        self.scores = keras.layers.Dense(self.num_classes, name="logits")

    def classify(self, views: Tensor) -> Tensor:
        joined = ops.reshape(views, (-1, views.shape[1] * views.shape[2]))
        return self.scores(self.dropout(self.hidden(joined) if self.has_views else joined))
