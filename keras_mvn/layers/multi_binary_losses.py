"""Keras losses for the outputs of `MultiBinaryHeads`. Each gives one value for each example."""

import tensorflow as tf

from keras_mvn.layers.common import Tensor, register


@register
def one_vs_rest_loss(labels: Tensor, binary_logits: Tensor) -> Tensor:
    """Equation 4 of Xu et al. (2020), summed over the classes. Labels are integers, or rows of class probabilities.

    >>> round(float(one_vs_rest_loss([1], tf.zeros((1, 3)))[0]), 3)  # 3 log 2
    2.079
    """
    labels, classes = tf.convert_to_tensor(labels), binary_logits.shape[-1]
    if len(labels.shape) == 1 or labels.shape[-1] == 1:
        labels = tf.one_hot(tf.cast(tf.reshape(labels, (-1,)), tf.int32), classes)
    losses = tf.nn.sigmoid_cross_entropy_with_logits(tf.cast(labels, binary_logits.dtype), binary_logits)
    return tf.reduce_sum(losses, axis=-1)


@register
def output_as_loss(labels: Tensor, values: Tensor) -> Tensor:
    """For an output that is a loss already. Unlike with `add_loss`, Keras weights it by sample and logs it."""
    return tf.reshape(values, (-1,))
