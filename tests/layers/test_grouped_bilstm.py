import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_mvn.layers import GroupedBiLSTM, recurrence
from tests.layers.contract import check_layer
from tests.layers.equations import randomize

RNG = np.random.default_rng(0)
# Full, empty, short, with a hole, and padded at the front.
MASK = np.array([[1, 1, 1, 1], [0, 0, 0, 0], [1, 0, 0, 0], [1, 1, 0, 1], [0, 0, 1, 1]], bool)


def test_contract(tmp_path):
    check_layer(GroupedBiLSTM, {"groups": 2, "units": 3}, RNG.normal(size=(2, 3, 4)), (3, 2, 6), 3, tmp_path)


@pytest.mark.parametrize(("own_inputs", "training", "block"), [(False, True, 64), (True, True, 2), (False, False, 3)])
def test_matches_separate_keras_layers_in_outputs_and_gradients(own_inputs, training, block, monkeypatch):
    monkeypatch.setattr(recurrence, "BLOCK", block)
    rows = tf.constant(RNG.normal(size=(5, 4, 2, 6) if own_inputs else (5, 4, 6)), "float32")
    upstream = tf.constant(RNG.normal(size=(5, 4, 2, 6)), "float32")
    layer = GroupedBiLSTM(groups=2, units=3)
    layer.build(rows.shape)
    randomize(layer)
    stock = [keras.layers.Bidirectional(keras.layers.LSTM(3, return_sequences=True)) for _ in range(2)]
    for group, single in enumerate(stock):
        single.build((5, 4, 6))
        single.set_weights([weight[lane] for lane in (2 * group, 2 * group + 1) for weight in layer.get_weights()])

    @tf.function
    def grouped():
        with tf.GradientTape() as tape:
            tape.watch(rows)
            outputs = layer(rows, mask=MASK, training=training)
        return outputs, tape.gradient(outputs, [rows, *layer.weights], upstream)

    with tf.GradientTape() as tape:
        tape.watch(rows)
        inputs = tf.unstack(rows, axis=2) if own_inputs else [rows, rows]
        expected = tf.stack([single(x, mask=tf.constant(MASK)) for single, x in zip(stock, inputs, strict=True)], 2)
    d_rows, *d_weights = tape.gradient(expected, [rows, *stock[0].weights, *stock[1].weights], upstream)

    outputs, gradients = grouped()
    np.testing.assert_allclose(outputs, expected, atol=1e-5)
    for actual, wanted in zip(gradients, [d_rows, *(d_weights[kind::3] for kind in range(3))], strict=True):
        np.testing.assert_allclose(actual, wanted, atol=1e-5)


def test_each_lane_starts_as_a_keras_lstm_does():
    layer = GroupedBiLSTM(groups=2, units=3)
    layer.build((None, None, 4))
    _, recurrent, bias = layer.get_weights()
    np.testing.assert_allclose(recurrent @ recurrent.transpose(0, 2, 1), [np.eye(3)] * 4, atol=1e-5)
    assert not np.allclose(recurrent[0], recurrent[1])
    assert bias.tolist() == [[0] * 3 + [1] * 3 + [0] * 6] * 4
