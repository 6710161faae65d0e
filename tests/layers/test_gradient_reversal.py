import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_mvn.layers import GradientReversal
from tests.layers.contract import check_layer


def slope(layer, training):
    inputs = tf.constant([[3.0]])
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        outputs = layer(inputs, training=training)
    assert outputs.numpy().item() == 3
    return tape.gradient(outputs, inputs).numpy().item()


def test_contract(tmp_path):
    check_layer(GradientReversal, {"strength": 0.5}, np.ones((2, 3), "float32"), (3,), 0, tmp_path)


def test_a_constant_strength_scales_the_reversed_gradient():
    assert slope(GradientReversal(0.25), training=True) == -0.25


def test_a_schedule_counts_training_calls_and_resumes_after_loading(tmp_path):
    ramp = keras.optimizers.schedules.PolynomialDecay(0.0, 4, 2.0)
    model = keras.Sequential([keras.Input((1,)), GradientReversal(ramp)])
    assert [slope(model, training) for training in (True, True, False, False)] == [0, -0.5, -1, -1]
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert [slope(loaded, training=True) for _ in range(4)] == [-1, -1.5, -2, -2]


def test_a_negative_strength_is_refused():
    with pytest.raises(ValueError, match="minus sign"):
        GradientReversal(-1.0)
