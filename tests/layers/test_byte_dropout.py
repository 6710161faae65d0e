import numpy as np
import pytest

from keras_mvn.layers.byte_dropout import ByteDropout


@pytest.mark.parametrize("rate", [0, 0.2, 0.75])
def test_it_drops_its_share_afresh_and_keeps_the_mean(rate):
    layer, ones = ByteDropout(rate, seed=0), np.ones((301, 333), "float32")
    first, second = (np.asarray(layer(ones, training=True)) for _ in range(2))
    assert (first == 0).mean() == pytest.approx(rate, abs=0.01)
    assert first.mean() == pytest.approx(1, abs=0.02)
    assert ((first == 0) & (second == 0)).mean() == pytest.approx(rate**2, abs=0.01)
    np.testing.assert_array_equal(layer(ones), ones)
