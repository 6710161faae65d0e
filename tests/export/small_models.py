"""Untrained models from strings to three probabilities."""

import keras
import numpy as np

from keras_mvn.layers import TokenDropout, TokenEmbedding, ViewChain, ViewSelector
from keras_mvn.layers.ngram_branch import NgramBranch, pair_keys
from keras_mvn.models import TextModel
from keras_mvn.text import Tokenizer
from tests.models.small_networks import small_network

WORDS = ["great", "film", "dull", "plot", "##s", "."]
NAMES = ["zebra", "añt 🐜", 'mo"le']
TEXTS = [b"great film", b"Dull plots. Great film. dull", b"", b"\xff\xc3 film", b"film\0plot", b"great plot. " * 500]


def text_model(architecture, **settings):
    network = small_network(architecture, **settings)
    ngrams = NgramBranch([4, 5, 6, *np.unique(pair_keys([[4, 5, 6, 7]]))], 3, once=network.reads_sentences)
    ngrams.table.assign(np.random.default_rng(0).uniform(0.1, 1, ngrams.table.shape) * (np.arange(8) > 0)[:, None])
    return TextModel(Tokenizer(WORDS, max_tokens=64, sentences=network.reads_sentences), network, ngrams)


def assembled_model(masked=True, activation="softmax", on_ids=lambda ids: ids):
    keras.utils.set_random_seed(0)
    texts = keras.Input((), dtype="string")
    ids = on_ids(Tokenizer(WORDS, max_tokens=256)(texts))
    embedding = TokenEmbedding(10, 8)
    rows = embedding(ids)
    embedding.table.assign(embedding.table * 20)
    views = ViewChain()(ViewSelector(3)(rows, mask=TokenDropout(0.1)(ids) if masked else None))
    return keras.Model(texts, keras.layers.Dense(3, activation)(keras.layers.Flatten()(views)))
