import numpy as np
import pytest
import tensorflow as tf

from keras_mvn.export.graph import grouping
from keras_mvn.export.graph.folded import FoldedViews
from keras_mvn.export.graph.predictor import Predictor
from keras_mvn.models import NETWORKS, TextModel
from keras_mvn.text import Tokenizer
from tests.conftest import SMALL
from tests.layers.equations import randomize

RANDOM = np.random.default_rng(0)
TEXTS = ["", "  ", *(" ".join(RANDOM.choice(list("abcdefgz."), length)) for length in RANDOM.integers(1, 40, 60))]


def text_model(model="mvn", **settings):
    tokenizer = Tokenizer(list("abcdefg."), max_tokens=30)
    network = NETWORKS[model](tokenizer.vocabulary_size, 3, **SMALL, **settings)
    randomize(network)
    return TextModel(tokenizer, network, network_weight=0.7)


@pytest.mark.parametrize(
    "settings", [{}, {"word_order": False, "views": 1}, {"convolutions": True}, {"model": "amvn", "class_dim": 4}]
)
def test_folded_equals_keras_however_the_texts_are_grouped(settings, monkeypatch):
    monkeypatch.setattr(grouping, "TOKENS_PER_GROUP", 300)
    monkeypatch.setattr(grouping, "BYTES_PER_GROUP", 500)
    model = text_model(**settings)
    predictor = Predictor(model)
    assert isinstance(predictor.network, FoldedViews)
    probabilities, cut = predictor(TEXTS)
    np.testing.assert_allclose(probabilities, model(tf.constant(TEXTS)), atol=1e-5)
    assert cut.tolist() == [len(text.split()) > 30 for text in TEXTS]


def test_scores_too_large_to_fold_are_still_right():
    model = text_model()
    model.network.selector.query.assign(model.network.selector.query * 500)
    np.testing.assert_allclose(Predictor(model)(TEXTS)[0], model(tf.constant(TEXTS)), atol=1e-5)


def test_a_trained_model_equals_keras(trained, tickets):
    expected = trained.keras_model.predict(tf.constant(tickets.text), verbose=0)
    np.testing.assert_allclose(trained.predict_proba(tickets.text), expected, atol=1e-5)
