import numpy as np
import pytest
import tensorflow as tf

from keras_mvn.layers import GroupedPooling
from tests.layers.contract import check_layer
from tests.layers.equations import pool, randomize

ROWS = np.random.default_rng(0).normal(size=(3, 4, 2, 5)).astype("float32")
MASK = np.array([[1, 1, 1, 1], [0, 0, 0, 0], [1, 0, 1, 0]], bool)


def test_contract(tmp_path):
    check_layer(GroupedPooling, {"units": 3}, ROWS, (2, 5), 3, tmp_path)


@pytest.mark.parametrize("pooling", ["attention", "mean", "max"])
def test_pools_the_unmasked_steps(pooling):
    layer = GroupedPooling(pooling, 3)
    layer.build(ROWS.shape)
    randomize(layer)
    pooled = layer(ROWS, mask=MASK).numpy()
    expected = [[pool(layer, group, ROWS[text, MASK[text], group]) for group in range(2)] for text in (0, 2)]
    np.testing.assert_allclose(pooled[[0, 2]], expected, atol=1e-5)
    assert not pooled[1].any()


def test_packed_attention_has_the_gradients_of_padded_attention():
    layer, rows = GroupedPooling("attention", 3), tf.constant(ROWS)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(rows)
        packed, padded = layer(rows, mask=MASK) ** 2, layer.attention(rows, mask=MASK) ** 2
    for source in (rows, *layer.weights):
        np.testing.assert_allclose(tape.gradient(packed, source), tape.gradient(padded, source), atol=1e-5)


def test_an_unknown_pooling_is_refused():
    with pytest.raises(ValueError, match="`pooling` must be one of"):
        GroupedPooling("sum")
