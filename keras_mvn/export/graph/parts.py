"""Finding layers in a model that may be anyone's."""

import keras


def layers_of[Kind](model: keras.Model, kind: type[Kind]) -> list[Kind]:
    """At any depth; `model.layers` stops at the first."""
    return [layer for layer in model._flatten_layers() if isinstance(layer, kind)]
