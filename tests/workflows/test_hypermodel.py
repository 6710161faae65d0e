import keras_tuner
import numpy as np
import pytest

from keras_mvn import HyperModel, InputError
from keras_mvn.models import NETWORKS
from tests.conftest import SMALL


@pytest.mark.parametrize("model", NETWORKS)
def test_it_builds_every_network_from_the_starting_vectors(model):
    vectors, hp = np.random.default_rng(0).random((20, 8), np.float32), keras_tuner.HyperParameters()
    hp.values["learning_rate"] = 0.005
    network = HyperModel(20, 3, starting_vectors=vectors, model=model).build(hp)
    assert type(network) is NETWORKS[model]
    assert float(network.optimizer.learning_rate) == pytest.approx(0.005)
    assert "batch_size" not in hp.values
    np.testing.assert_array_equal(network.embedding.table, vectors)


def test_a_stock_tuner_scores_without_the_loss_weights(tmp_path):
    random = np.random.default_rng(0)
    ids, labels = random.integers(4, 20, (16, 5)), random.integers(0, 3, 16)
    hypermodel = HyperModel(20, 3, {"beta": [5.0], "views": [2, 3]}, model="amvn", **SMALL)
    objective = keras_tuner.Objective("val_cross_entropy", "min")
    tuner = keras_tuner.RandomSearch(hypermodel, objective, max_trials=1, directory=tmp_path)
    tuner.search(ids, labels, validation_data=(ids, labels), verbose=0)
    probabilities = tuner.get_best_models()[0](ids).numpy()
    expected = -np.log(probabilities[np.arange(16), labels]).mean()
    assert tuner.oracle.get_best_trials()[0].score == pytest.approx(expected, rel=1e-4)


def test_it_refuses_a_setting_that_it_could_not_apply():
    with pytest.raises(InputError, match="cannot search `batch_size`"):
        HyperModel(20, 3, {"batch_size": [8, 16]})
