"""Both papers in one network."""

import keras

from keras_mvn.layers.common import Tensor, register, stated_mode
from keras_mvn.models.multi_binary import MultiBinaryObjective
from keras_mvn.models.multi_view import ViewNetwork


@register
class AdversarialMultiViewNetwork(MultiBinaryObjective, ViewNetwork):
    """The views take the place of sentences: each class reads them through a light encoder and an attention of its own.

    >>> AdversarialMultiViewNetwork(vocabulary_size=100, num_classes=150).output_shape
    (None, 150)
    """

    architecture = "amvn"
    arguments = (*ViewNetwork.arguments, *MultiBinaryObjective.objective_arguments, "class_dim")

    def make_layers(self) -> None:
        super().make_layers()
        # Dropout acts on the views, since each class has too few features of its own to lose any.
        self.dropout = keras.layers.Dropout(self.settings.dropout, name="dropout")
        self.heads = self.make_heads(class_dim=self.settings.class_dim)

    def encode(self, ids: Tensor, training: bool | None = None) -> tuple[Tensor, None]:
        return self.dropout(self.views(ids, training), **stated_mode(training)), None

    def classify(self, views: Tensor) -> Tensor:
        return self.heads(self.dropout(views))

    def token_attention(self, ids: Tensor, rows: Tensor | None = None) -> dict[str, Tensor]:
        on_tokens = ViewNetwork.token_attention(self, ids, rows)["view"]
        on_views = self.heads.attention(self.views(ids, rows=rows))
        return {"view": on_tokens, **{kind: keras.ops.matmul(weights, on_tokens) for kind, weights in on_views.items()}}
