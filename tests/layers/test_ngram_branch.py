import numpy as np
import pytest

from keras_mvn.layers import NgramBranch, TokenDropout
from keras_mvn.layers.ngram_keys import adjacent_pairs


@pytest.mark.parametrize(("once", "expected"), [(False, (2 * 1 + 10 + 100) / 4), (True, (1 + 10 + 100) / 3)])
def test_by_hand(once, expected):
    start_5, five_6 = adjacent_pairs([[5, 6]])[0]
    layer = NgramBranch([5, start_5, five_6], num_classes=1, once=once)
    layer.set_weights([np.array([[0, 0], [1, 7], [10, 1], [100, 1]]), np.array([0.5])])
    scores = layer(np.array([[5, 6, 5, 0], [9, 6, 0, 0], [0, 0, 0, 0]], "int32"))
    np.testing.assert_allclose(scores, [[expected + 0.5], [0.5], [0.5]], rtol=1e-6)


def test_token_dropout_hides_its_share_but_never_a_whole_text():
    ids = np.zeros((200, 50), "int32")
    ids[:100], ids[100:, 0] = 7, 7
    mask = TokenDropout(0.3, seed=0)(ids, training=True).numpy()
    assert mask[:100].mean() == pytest.approx(0.7, abs=0.03)
    np.testing.assert_array_equal(mask[100:], ids[100:] > 0)
