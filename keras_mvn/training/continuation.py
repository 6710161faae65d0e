"""What a run takes over from the model that it starts from."""

import numpy as np

from keras_mvn.data.labels import class_positions
from keras_mvn.models import Network
from keras_mvn.trained import Trained
from keras_mvn.training.blend import Blend


def inherited_blend(start: Trained, classes: np.ndarray) -> Blend:
    thresholds = np.full(len(classes), np.median(start.model.thresholds))
    thresholds[class_positions(start.classes, classes)] = start.model.thresholds
    weights = start.report.blend[:3]  # A student's fourth is that of its teacher's answers, which are not at hand.
    return Blend(weights, start.model.offset, thresholds=thresholds.tolist())


def copy_weights(start: Trained, network: Network, classes: np.ndarray) -> None:
    """Gives each earlier class its weights in `network`, which may have more classes. Token vectors are left alone."""
    earlier, places = start.model.network, class_positions(start.classes, classes)
    table = network.embedding.table if network.transformer is None else None
    for target, source in zip(network.weights, earlier.weights, strict=True):
        if target is table:
            continue
        values = source.numpy()
        if grown := [axis for axis, size in enumerate(values.shape) if size != target.shape[axis]]:
            # Along this axis, every layer keeps a block for each class in turn.
            block = values.shape[grown[0]] // len(places)
            rows = (places[:, None] * block + np.arange(block)).ravel()
            values = target.numpy()
            np.moveaxis(values, grown[0], 0)[rows] = np.moveaxis(source.numpy(), grown[0], 0)
        target.assign(values)
