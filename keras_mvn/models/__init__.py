"""Functional Keras models from token ids to class probabilities, each with its own `train_step`."""

from keras_mvn.config import Architecture
from keras_mvn.models.multi_view import MultiViewNetwork, ViewNetwork
from keras_mvn.models.network import Network

NETWORKS: dict[Architecture, type[Network]] = {"mvn": MultiViewNetwork}

__all__ = ["NETWORKS", "MultiViewNetwork", "Network", "ViewNetwork"]
