"""Keras layers for both papers. Each works in a model of your own."""

from keras_mvn.layers.convolution_rows import ConvolutionRows
from keras_mvn.layers.discriminator import Discriminator
from keras_mvn.layers.distinct_tokens import DistinctTokens
from keras_mvn.layers.frozen_encoder import FrozenEncoder
from keras_mvn.layers.gradient_reversal import GradientReversal
from keras_mvn.layers.grouped_attention import GroupedAttention
from keras_mvn.layers.grouped_bilstm import GroupedBiLSTM
from keras_mvn.layers.grouped_pooling import GroupedPooling
from keras_mvn.layers.hierarchical_encoder import HierarchicalEncoder
from keras_mvn.layers.multi_binary_heads import MultiBinaryHeads
from keras_mvn.layers.multi_binary_losses import one_vs_rest_loss, output_as_loss
from keras_mvn.layers.ngram_branch import NgramBranch
from keras_mvn.layers.pretrained_encoder import PretrainedEncoder
from keras_mvn.layers.sentence_splitter import SentenceSplitter
from keras_mvn.layers.sparse_ngram_branch import SparseNgramBranch
from keras_mvn.layers.token_dropout import TokenDropout
from keras_mvn.layers.token_embedding import TokenEmbedding
from keras_mvn.layers.view_chain import ViewChain
from keras_mvn.layers.view_selector import ViewSelector

__all__ = [
    "ConvolutionRows",
    "Discriminator",
    "DistinctTokens",
    "FrozenEncoder",
    "GradientReversal",
    "GroupedAttention",
    "GroupedBiLSTM",
    "GroupedPooling",
    "HierarchicalEncoder",
    "MultiBinaryHeads",
    "NgramBranch",
    "PretrainedEncoder",
    "SentenceSplitter",
    "SparseNgramBranch",
    "TokenDropout",
    "TokenEmbedding",
    "ViewChain",
    "ViewSelector",
    "one_vs_rest_loss",
    "output_as_loss",
]
