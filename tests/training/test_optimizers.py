import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_mvn.training.optimizers import SparseAdadelta, SparseAdam, SparseRMSprop

PAIRS = [
    (SparseAdam, keras.optimizers.Adam),
    (SparseRMSprop, keras.optimizers.RMSprop),
    (SparseAdadelta, keras.optimizers.Adadelta),
]


@pytest.mark.parametrize(("ours", "stock"), PAIRS)
def test_dense_and_repeated_sparse_gradients_match_keras(ours, stock):
    random = np.random.default_rng(0)
    sparse, dense, expected = (keras.Variable(np.ones((3, 2), "float32")) for _ in range(3))
    optimizer, reference = ours(0.1), stock(0.1)
    for _ in range(4):
        rows = tf.IndexedSlices(tf.constant(random.normal(size=(4, 2)), "float32"), tf.constant([2, 0, 2, 1]), [3, 2])
        optimizer.apply([rows, tf.convert_to_tensor(rows)], [sparse, dense])
        reference.apply([tf.convert_to_tensor(rows)], [expected])
    assert np.abs(expected.numpy() - 1).min() > 1e-6
    np.testing.assert_allclose(sparse.numpy(), expected.numpy(), atol=1e-6)
    np.testing.assert_allclose(dense.numpy(), expected.numpy(), rtol=1e-5)


def test_untouched_rows_stand_still_and_touched_ones_follow_their_own_rate():
    table, optimizer = keras.Variable(np.zeros((2, 1), "float32")), SparseAdam(0.1, embedding_rate=0.5)
    for row in (0, 1):
        optimizer.apply([tf.IndexedSlices(tf.ones((1, 1)), tf.constant([row]))], [table])
        assert table.numpy()[0, 0] == pytest.approx(-0.05, abs=1e-6)
    assert SparseAdam.from_config(optimizer.get_config()).embedding_rate == 0.5
