import numpy as np
import tensorflow as tf

from keras_mvn.layers import Discriminator
from tests.layers.contract import check_layer

RNG = np.random.default_rng(0)


def test_contract(tmp_path):
    check_layer(Discriminator, {}, RNG.normal(size=(2, 3, 5)), (3, 3), 1, tmp_path)


def test_the_loss_and_its_gradient_are_those_of_the_stock_cross_entropy():
    logits = tf.constant(RNG.normal(size=(3, 4, 4)) * [[[1]], [[3]], [[500]]], "float32")
    upstream = tf.constant([1.0, 2.0, 3.0])
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(logits)
        loss, _ = Discriminator.judge(logits)
        expected = tf.reduce_sum(tf.nn.sparse_softmax_cross_entropy_with_logits([[0, 1, 2, 3]] * 3, logits), axis=1)
    np.testing.assert_allclose(loss, expected, rtol=1e-5)
    np.testing.assert_allclose(*(tape.gradient(value, logits, upstream) for value in (loss, expected)), atol=1e-5)


def test_equal_guesses_score_as_chance():
    _, accuracy = Discriminator.judge(tf.stack([tf.eye(4), -tf.eye(4), tf.zeros((4, 4))]))
    assert accuracy.numpy().tolist() == [1, 0, 0.25]
