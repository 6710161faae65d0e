"""Both papers in one network."""

import keras

from keras_mvn.layers.common import Tensor, register
from keras_mvn.models.multi_binary import MultiBinaryObjective
from keras_mvn.models.multi_view import ViewNetwork


@register
class AdversarialMultiViewNetwork(MultiBinaryObjective, ViewNetwork):
    """The views take the place of sentences: each class reads them through a light encoder and an attention of its own.

    >>> AdversarialMultiViewNetwork(vocabulary_size=100, num_classes=150).output_shape
    (None, 150)
    """

    architecture = "amvn"

    def make_layers(self) -> None:
        super().make_layers()
        # On the views, because a class's few features cannot spare any.
        self.dropout = keras.layers.Dropout(self.settings.dropout, name="dropout")
        self.heads = self.make_heads(class_dim=self.settings.class_dim)

    def encode(self, ids: Tensor, training: bool = False) -> tuple[Tensor, None]:
        return self.dropout(self.views(ids, training), training=training), None

    def classify(self, views: Tensor) -> Tensor:
        return self.heads(self.dropout(views))

    def token_attention(self, ids: Tensor) -> dict[str, Tensor]:
        views = ViewNetwork.token_attention(self, ids)["view"]
        return {"view": views, **{kind: keras.ops.matmul(w, views) for kind, w in self.attention(ids).items()}}
