from typing import Any, get_args

import keras
import tensorflow as tf

from keras_mvn.config import Links
from keras_mvn.layers.common import Shape, Tensor, register


@register
class ViewChain(keras.layers.Layer):
    """Turns `(batch, views, dim)` selections into views: equations 4 and 5 of Guo, Cherry and Su (2017).

    The first and last selections pass unchanged, so with one or two views the layer has no weights.

    Args:
        links: Each view between them builds on `"all"` earlier views, on the `"previous"` one, or on `"none"`.

    >>> tuple(ViewChain()(tf.ones((2, 4, 3))).shape)
    (2, 4, 3)
    """

    def __init__(self, links: Links = "all", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if links not in get_args(Links):
            raise ValueError(f"`links` must be one of {get_args(Links)}, got {links!r}.")
        self.links = links

    def build(self, input_shape: tuple[int, int, int]) -> None:
        _, views, dim = input_shape
        linked = () if self.links == "none" else range(1, views - 1)
        self.kernels = [
            self.add_weight(name=f"kernel_{view}", shape=(((view if self.links == "all" else 1) + 1) * dim, dim))
            for view in linked
        ]

    def call(self, selections: Tensor) -> Tensor:
        if not self.kernels:
            return selections
        first, *middle, last = tf.unstack(selections, axis=1)
        views = [first]
        for selection, kernel in zip(middle, self.kernels, strict=True):
            earlier = views if self.links == "all" else views[-1:]
            views.append(tf.tanh(tf.matmul(tf.concat([*earlier, selection], axis=1), kernel)))
        return tf.stack([*views, last], axis=1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "links": self.links}
