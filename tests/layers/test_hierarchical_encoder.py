import numpy as np
import pytest

from keras_mvn.layers import HierarchicalEncoder
from tests.layers.equations import bilstm, pool, randomize


@pytest.mark.parametrize("pooling", ["attention", "mean", "max"])
def test_matches_one_encoder_at_a_time_on_one_sentence_at_a_time(pooling):
    rng = np.random.default_rng(0)
    table, positions = rng.normal(size=(4, 5)).astype("float32"), rng.integers(4, size=(3, 7), dtype="int32")
    sentences = np.array([[1, 1, 0, 2, 3, 3, 3], [0, 0, 0, 0, 0, 0, 0], [1, 1, 1, 2, 3, 0, 0]], "int32")
    mask = np.ones((3, 7), bool)
    mask[2, [1, 3]] = False  # A word from the first sentence, and the whole of the second.
    layer = HierarchicalEncoder.from_config(HierarchicalEncoder(2, 3, 4, pooling).get_config())
    layer.build(table.shape)
    randomize(layer)

    expected = np.zeros((3, 3, 2, 6))
    for text, spans in {0: [[0, 1], [3], [4, 5, 6]], 2: [[0, 2], [4]]}.items():
        for group in range(2):
            words = [bilstm(layer.word_lstm, group, table[positions[text, span]]) for span in spans]
            pooled = np.array([pool(layer.word_pooling, group, rows) for rows in words])
            expected[text, : len(spans), group] = bilstm(layer.sentence_lstm, group, pooled)

    for encodings, kept in (
        layer(table, sentences, positions, mask=mask),
        layer(table[positions], sentences, mask=mask),
    ):
        np.testing.assert_allclose(encodings, expected, atol=1e-5)
        np.testing.assert_array_equal(kept, [[1, 1, 1], [0, 0, 0], [1, 1, 0]])
