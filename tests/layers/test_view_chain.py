import numpy as np
import pytest

from keras_mvn.layers import ViewChain
from tests.layers import view_equations
from tests.layers.contract import check_layer

SELECTIONS = np.random.default_rng(0).normal(size=(2, 5, 3)).astype("float32")


def test_contract(tmp_path):
    check_layer(ViewChain, {"links": "previous"}, SELECTIONS, (5, 3), 3, tmp_path)


@pytest.mark.parametrize("views", [1, 2, 3, 5])
@pytest.mark.parametrize("links", ["all", "previous", "none"])
def test_matches_the_equations(links, views):
    layer, selections = ViewChain(links), SELECTIONS[:, :views]
    actual = layer(selections)
    np.testing.assert_allclose(actual, [view_equations.views(layer, text) for text in selections], atol=1e-6)


@pytest.mark.parametrize(("links", "count"), [("all", (2 + 3 + 4) * 9), ("previous", 3 * 2 * 9), ("none", 0)])
def test_parameter_count(links, count):
    layer = ViewChain(links)
    layer(SELECTIONS)
    assert layer.count_params() == count


def test_refuses_other_links():
    with pytest.raises(ValueError, match="`links` must be one of"):
        ViewChain("some")
