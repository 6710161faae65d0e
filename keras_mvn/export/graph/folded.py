"""A view network with everything that depends only on the token worked out in advance."""

import numpy as np
import tensorflow as tf

from keras_mvn.export.graph.int8 import Int8Table
from keras_mvn.layers.common import Tensor
from keras_mvn.models import Network, ViewNetwork

FOLDED_AT_ONCE = 8192
# Within this bound, exponentials and their sums stay inside float32, so the softmax needs no maximum.
LARGEST_SCORE = 75.0


class FoldedViews:
    """A token then costs a few look-ups, one exponential and its share of one matrix product.

    Expects padding at the end of each text, as the tokeniser gives it.
    """

    def __init__(self, network: ViewNetwork, int8: bool = False) -> None:
        self._network, selector = network, network.selector
        ids = tf.range(network.vocabulary_size)
        parts = [
            network.token_rows(ids[start : start + FOLDED_AT_ONCE]) for start in range(0, len(ids), FOLDED_AT_ONCE)
        ]
        # A last column of ones makes the weighted sum carry the softmax's denominator. Padding adds nothing to either.
        rows = np.pad(np.concatenate(parts), ((0, 0), (0, 1)), constant_values=1)
        scores = np.concatenate([selector.score(part) for part in parts])
        rows[0] = scores[0] = 0
        by_lag = np.split(scores, scores.shape[1] // selector.views, axis=1)
        self._places = selector.place_scores().numpy() if selector.word_order else np.zeros_like(by_lag[0][:1])

        bound = np.sum([np.abs(table).max(axis=0) for table in (*by_lag, self._places)], axis=0)
        if network.convolutions is not None:
            bound = np.maximum(bound, np.abs(selector.query).sum(axis=1))
        self.is_exact = bool(np.max(bound) <= LARGEST_SCORE)
        self.rows, *self.scores = (
            Int8Table(table) if int8 else tf.Variable(table, trainable=False) for table in (rows, *by_lag)
        )

    def logits(self, ids: Tensor) -> Tensor:
        network, steps = self._network, tf.shape(ids)[1]
        lagged = [ids, *(tf.pad(ids, [[0, 0], [lag, 0]])[:, :steps] for lag in range(1, len(self.scores)))]
        scores = tf.add_n([table.sparse_read(part) for table, part in zip(self.scores, lagged, strict=True)])
        places = tf.gather(self._places, tf.minimum(tf.range(steps), len(self._places) - 1))
        sums = tf.matmul(tf.exp(scores + places), self.rows.sparse_read(ids), transpose_a=True)
        if network.convolutions is not None:
            sums += self._convolution_sums(ids)
        selections = sums[:, :, :-1] * tf.math.reciprocal_no_nan(sums[:, :, -1:])
        return network.classify(network.chain(selections))

    def _convolution_sums(self, ids: Tensor) -> Tensor:
        network = self._network
        assert network.convolutions is not None
        tokens, positions = network.distinct_tokens(ids)
        rows = network.convolutions(self.rows.sparse_read(tokens)[:, :-1], positions, mask=tf.not_equal(ids, 0))
        with_ones = tf.pad(rows, [[0, 0], [0, 0], [0, 1]], constant_values=1)
        return tf.matmul(tf.exp(network.selector.extra_scores(rows)), with_ones, transpose_a=True)


def fold(network: Network, int8: bool = False) -> FoldedViews | Network:
    """The quickest thing with the network's `logits`."""
    if (
        isinstance(network, ViewNetwork)
        and network.transformer is None
        and (folded := FoldedViews(network, int8)).is_exact
    ):
        return folded
    return network
