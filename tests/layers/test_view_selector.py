import keras
import numpy as np
import pytest

from keras_mvn.layers import ViewChain, ViewSelector
from tests.layers import view_equations
from tests.layers.contract import check_layer
from tests.layers.equations import randomize

ROWS = np.random.default_rng(0).normal(size=(3, 20, 4)).astype("float32")


def selector(**arguments):
    layer = ViewSelector(3, 5, **arguments)
    layer(ROWS)
    randomize(layer)
    return layer


@pytest.mark.parametrize(("word_order", "weights"), [(False, 2), (True, 4)])
def test_contract(word_order, weights, tmp_path):
    check_layer(ViewSelector, {"views": 3, "word_order": word_order}, ROWS, (3, 4), weights, tmp_path)


def test_by_hand():
    layer, rows = ViewSelector(1, 1), np.array([[[0.0], [100.0]]])
    layer(rows)
    layer.set_weights([np.ones((1, 1)), np.full((1, 1), np.log(3))])  # Scores 0 and log 3: weights 1/4 and 3/4.
    np.testing.assert_allclose(layer(rows), [[[75]]], rtol=1e-6)


@pytest.mark.parametrize("word_order", [False, True])
def test_matches_the_equations_wherever_the_padding_is(word_order):
    layer, extra = selector(word_order=word_order), ROWS[:, :2] + 1
    mask = np.array([[True] * 20, [True] * 4 + [False] * 16, [False] * 13 + [True] * 7])
    for extra_rows in (None, extra):
        actual = layer(ROWS, extra_rows=extra_rows, mask=mask)
        for text in range(3):
            expected = view_equations.selections(
                layer, ROWS[text][mask[text]], () if extra_rows is None else extra[text]
            )
            np.testing.assert_allclose(actual[text], expected, atol=1e-5)
    assert not np.array(layer.attention(ROWS, mask=mask)).transpose(0, 2, 1)[~mask].any()


def test_a_fully_masked_text_gives_zeros():
    assert not np.any(selector()(ROWS, mask=np.zeros((3, 20), bool)))


def test_a_table_with_positions_equals_its_rows():
    layer, positions = selector(word_order=True), np.array([[3, 3, 0], [7, 1, 3]])
    np.testing.assert_allclose(layer(ROWS[0], positions), layer(ROWS[0][positions]), atol=1e-6)


def test_takes_the_mask_of_a_stock_embedding():
    layers = [keras.layers.Embedding(9, 4, mask_zero=True), ViewSelector(3), ViewChain(), keras.layers.Flatten()]
    model = keras.Sequential([*layers, keras.layers.Dense(2)])
    np.testing.assert_allclose(model(np.array([[4, 5]])), model(np.array([[4, 5, 0, 0]])), atol=1e-6)


def test_refuses_zero_views():
    with pytest.raises(ValueError, match="`views` must be at least 1"):
        ViewSelector(0)
