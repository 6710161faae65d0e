import keras
import numpy as np
import pytest

from keras_mvn.models import MultiViewNetwork
from keras_mvn.training.optimizers import SparseAdam
from tests.layers import view_equations
from tests.layers.equations import randomize

IDS = np.array([[4, 9, 4, 7, 1, 8, 3], [5, 6, 0, 0, 0, 0, 0], [7, 0, 0, 0, 0, 0, 0]], "int32")
SIZES = {"embedding_dim": 6, "view_dim": 5, "selector_dim": 3, "hidden_dim": 7}
NO_DROPOUT = {"dropout": 0, "token_dropout": 0, "embedding_dropout": 0}


@pytest.mark.parametrize(
    "settings",
    [
        {"views": 8, "word_order": False},
        {"views": 8, "word_order": False, "convolutions": True},
        {"views": 1},
        {"views": 2, "convolutions": True},
        {"links": "previous"},
        {"links": "none"},
    ],
)
def test_matches_the_equations_on_unpadded_texts_in_training_too(settings):
    network = MultiViewNetwork(10, 3, **SIZES, **NO_DROPOUT, **settings)
    randomize(network)
    expected = [view_equations.probabilities(network, text[text > 0]) for text in IDS]
    for training in (False, True):
        np.testing.assert_allclose(network(IDS, training=training), expected, atol=1e-5)


def test_a_step_equals_keras_own():
    ours, twin = (MultiViewNetwork(10, 3, **SIZES, **NO_DROPOUT) for _ in range(2))
    twin.set_weights(ours.get_weights())
    stock, logs = keras.Model(twin.input, twin.output), []
    for model in (ours, stock):
        model.compile(keras.optimizers.SGD(0.5), "sparse_categorical_crossentropy", weighted_metrics=["accuracy"])
        logs.append(model.train_on_batch(IDS, np.array([0, 2, 1]), np.array([1.0, 3.0, 0.5]), return_dict=True))
    assert logs[0] == pytest.approx(logs[1], abs=1e-6)
    for actual, expected in zip(ours.get_weights(), twin.get_weights(), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_dropout_acts_in_training_only():
    network = MultiViewNetwork(10, 3, **SIZES, **{**NO_DROPOUT, "embedding_dropout": 0.5})
    np.testing.assert_array_equal(network(IDS), network(IDS))
    assert not np.allclose(network(IDS, training=True), network(IDS))


def test_a_saved_network_resumes_with_its_optimiser(tmp_path):
    network, labels = MultiViewNetwork(10, 3, **SIZES, **NO_DROPOUT), np.array([0, 2, 1])
    network.compile(SparseAdam(0.1))
    network.train_on_batch(IDS, labels)
    network.save(tmp_path / "network.keras")
    loaded = keras.saving.load_model(tmp_path / "network.keras")
    for model in (network, loaded):
        model.train_on_batch(IDS, labels)
    np.testing.assert_allclose(loaded(IDS), network(IDS), atol=1e-6)
