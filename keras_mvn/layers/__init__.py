"""Keras layers for both papers. Each works in a model of your own."""

from keras_mvn.layers.convolution_rows import ConvolutionRows
from keras_mvn.layers.distinct_tokens import DistinctTokens
from keras_mvn.layers.token_dropout import TokenDropout
from keras_mvn.layers.token_embedding import TokenEmbedding
from keras_mvn.layers.view_chain import ViewChain
from keras_mvn.layers.view_selector import ViewSelector

__all__ = [
    "ConvolutionRows",
    "DistinctTokens",
    "TokenDropout",
    "TokenEmbedding",
    "ViewChain",
    "ViewSelector",
]
