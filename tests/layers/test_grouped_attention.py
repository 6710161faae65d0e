import numpy as np
import pytest

from keras_mvn.layers import GroupedAttention
from tests.layers.contract import check_layer
from tests.layers.equations import attend, randomize

ROWS = np.random.default_rng(0).normal(size=(3, 4, 2, 5)).astype("float32")
MASK = np.array([[1, 1, 1, 1], [1, 0, 1, 0], [0, 0, 0, 0]], bool)


def test_contract(tmp_path):
    check_layer(GroupedAttention, {"units": 3}, ROWS, (2, 5), 3, tmp_path)


@pytest.mark.parametrize("shared", [False, True])
def test_matches_the_equation(shared):
    layer = GroupedAttention(3, shared)
    layer.build(ROWS.shape)
    randomize(layer)
    assert layer.kernel.shape[0] == (1 if shared else 2)
    expected = [[attend(layer, group, ROWS[text, MASK[text], group])[0] for group in range(2)] for text in range(3)]
    np.testing.assert_allclose(layer(ROWS, mask=MASK), expected, atol=1e-5)
