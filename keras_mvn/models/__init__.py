"""Functional Keras models from token ids to class probabilities, each with its own `train_step`."""

from keras_mvn.config import Architecture
from keras_mvn.models.adversarial_multi_view import AdversarialMultiViewNetwork
from keras_mvn.models.convolutional import ConvolutionalNetwork
from keras_mvn.models.encoder_stage import EncoderHead, EncoderStage
from keras_mvn.models.encoders import load_encoder, load_frozen_encoder
from keras_mvn.models.hierarchical import (
    AdversarialMultiBinaryNetwork,
    HierarchicalAttentionNetwork,
    MultiBinaryNetwork,
    SentenceNetwork,
)
from keras_mvn.models.memory import check_memory
from keras_mvn.models.multi_binary import MultiBinaryObjective
from keras_mvn.models.multi_view import MultiViewNetwork, ViewNetwork
from keras_mvn.models.network import Network
from keras_mvn.models.text_model import TextModel

NETWORKS: dict[Architecture, type[Network]] = {
    "mvn": MultiViewNetwork,
    "amvn": AdversarialMultiViewNetwork,
    "amb": AdversarialMultiBinaryNetwork,
    "mb": MultiBinaryNetwork,
    "han": HierarchicalAttentionNetwork,
    "cnn": ConvolutionalNetwork,
}

__all__ = [
    "NETWORKS",
    "AdversarialMultiBinaryNetwork",
    "AdversarialMultiViewNetwork",
    "ConvolutionalNetwork",
    "EncoderHead",
    "EncoderStage",
    "HierarchicalAttentionNetwork",
    "MultiBinaryNetwork",
    "MultiBinaryObjective",
    "MultiViewNetwork",
    "Network",
    "SentenceNetwork",
    "TextModel",
    "ViewNetwork",
    "check_memory",
    "load_encoder",
    "load_frozen_encoder",
]
