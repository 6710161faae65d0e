"""Untrained models from strings to three probabilities."""

import keras
import numpy as np
import tensorflow as tf

from keras_mvn.layers import TokenDropout, TokenEmbedding, ViewChain, ViewSelector
from keras_mvn.layers.ngram_branch import NgramBranch
from keras_mvn.layers.ngram_keys import adjacent_pairs
from keras_mvn.models import TextModel
from keras_mvn.models.encoder_stage import EncoderHead, EncoderStage
from keras_mvn.models.encoders import load_frozen_encoder
from keras_mvn.models.text_model import gate_confidence
from keras_mvn.text import Tokenizer
from tests.encoders.tiny import write_encoder
from tests.layers.equations import randomize
from tests.models.small_networks import small_network

WORDS = ["great", "film", "dull", "plot", "##s", "."]
NAMES = ["zebra", "añt 🐜", 'mo"le']
TEXTS = [b"great film", b"Dull plots. Great film. dull", b"", b"\xff\xc3 film", b"film\0plot", b"great plot. " * 500]
RANDOM = np.random.default_rng(0)
RANDOM_TEXTS = [" ".join(RANDOM.choice([*WORDS[:4], "plots", "zzz", "."], n)) for n in RANDOM.integers(2, 40, 60)]


def text_model(architecture, **settings):
    network = small_network(architecture, **settings)
    ngrams = NgramBranch([4, 5, 6, *np.unique(adjacent_pairs([[4, 5, 6, 7]]))], 3, once=network.reads_sentences)
    ngrams.table.assign(np.random.default_rng(0).uniform(0.1, 1, ngrams.table.shape) * (np.arange(8) > 0)[:, None])
    return TextModel(Tokenizer(WORDS, max_tokens=64, sentences=network.reads_sentences), network, ngrams)


def two_stage_model(folder, multi_label=False):
    """Its gate passes on half of `RANDOM_TEXTS`."""
    network = small_network("amvn" if multi_label else "mvn", multi_label=multi_label)
    randomize(network)
    tokenizer = Tokenizer(WORDS, max_tokens=64)
    fast = TextModel(tokenizer, network)(tf.constant(RANDOM_TEXTS))
    gate = np.sort(gate_confidence(fast, multi_label))[len(fast) // 2 :][:2].mean()
    own_tokenizer, transformer = load_frozen_encoder(write_encoder(folder, "bert"))
    head = EncoderHead(transformer, 3)
    head.kernel.assign(np.random.default_rng(0).normal(size=head.kernel.shape))
    stage = EncoderStage(own_tokenizer, head, fast_weight=0.5, encoder_weight=1.5, gate=float(gate))
    return TextModel(tokenizer, network, encoder=stage, effort="auto")


def assembled_model(masked=True, activation="softmax", on_ids=lambda ids: ids):
    keras.utils.set_random_seed(0)
    texts = keras.Input((), dtype="string")
    ids = on_ids(Tokenizer(WORDS, max_tokens=256)(texts))
    embedding = TokenEmbedding(10, 8)
    rows = embedding(ids)
    embedding.table.assign(embedding.table * 20)
    views = ViewChain()(ViewSelector(3)(rows, mask=TokenDropout(0.1)(ids) if masked else None))
    return keras.Model(texts, keras.layers.Dense(3, activation)(keras.layers.Flatten()(views)))
