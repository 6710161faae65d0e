import numpy as np
import pytest
import tensorflow as tf

from keras_mvn.layers import one_vs_rest_loss


@pytest.mark.parametrize("labels", [[1], [[1]], [1.0], [[0, 1, 0]]])
def test_every_form_of_label_gives_the_same_loss(labels):
    chances = np.array([[0.1, 0.7, 0.4]])
    loss = one_vs_rest_loss(labels, tf.constant(np.log(chances / (1 - chances)), "float32"))
    np.testing.assert_allclose(loss, [-np.log(0.9 * 0.7 * 0.6)], rtol=1e-5)
