"""A view network with everything that depends only on the token worked out in advance."""

import tensorflow as tf

from keras_mvn.layers.common import Tensor
from keras_mvn.models import ViewNetwork

FOLDED_AT_ONCE = 8192


class FoldedViews:
    """A text then costs two look-ups for each token, a softmax, a weighted sum and the layers above the views."""

    def __init__(self, network: ViewNetwork) -> None:
        self._network = network
        ids = tf.range(network.vocabulary_size)
        rows = [network.token_rows(ids[start : start + FOLDED_AT_ONCE]) for start in range(0, len(ids), FOLDED_AT_ONCE)]
        self.rows = tf.Variable(tf.concat(rows, axis=0), trainable=False)
        self.scores = tf.Variable(tf.concat([network.selector.score(part) for part in rows], axis=0), trainable=False)

    def logits(self, ids: Tensor) -> Tensor:
        network, mask, extra_rows = self._network, tf.not_equal(ids, 0), None
        if network.convolutions is not None:
            tokens, positions = network.distinct_tokens(ids)
            extra_rows = network.convolutions(tf.gather(self.rows, tokens), positions, mask=mask)
        selections = network.selector.select(tf.gather(self.rows, ids), tf.gather(self.scores, ids), extra_rows, mask)
        return network.classify(network.chain(selections))
