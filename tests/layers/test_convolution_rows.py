import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_mvn.layers import ConvolutionRows
from tests.layers import view_equations
from tests.layers.contract import check_layer
from tests.layers.equations import randomize

ROWS = np.random.default_rng(0).normal(size=(3, 8, 4)).astype("float32")


def test_contract(tmp_path):
    check_layer(ConvolutionRows, {}, ROWS, (4, 4), 5, tmp_path)


def test_matches_numpy_on_texts_shorter_than_the_windows():
    layer, lengths = ConvolutionRows(), [8, 1, 0]
    layer(ROWS)
    randomize(layer)
    actual = layer(ROWS, mask=np.arange(8) < np.array(lengths)[:, None])
    for text in (0, 1):
        expected = view_equations.convolution_rows(layer, ROWS[text, : lengths[text]])
        np.testing.assert_allclose(actual[text], expected, atol=1e-5)
    assert not np.any(actual[2])


@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_gradients_match_a_stock_convolution(activation):
    layer, stock = ConvolutionRows([3], activation=activation), keras.layers.Conv1D(4, 3, activation=activation)
    rows = tf.constant(ROWS)
    layer(rows), stock(rows)
    stock.kernel.assign(np.stack(np.split(layer.kernels[0].numpy(), 3, axis=1)))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(rows)
        ours = layer(rows)[:, 0] ** 2
        theirs = tf.reduce_max(stock(tf.pad(rows, [[0, 0], [0, 2], [0, 0]])), axis=1) ** 2
    np.testing.assert_allclose(tape.gradient(ours, rows), tape.gradient(theirs, rows), atol=1e-5)
    np.testing.assert_allclose(
        tape.gradient(ours, layer.kernels[0]), np.hstack(tape.gradient(theirs, stock.kernel)), atol=1e-5
    )
