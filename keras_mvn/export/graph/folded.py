"""A quicker form of a view network, with everything that depends only on the token worked out in advance."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from keras_mvn.layers.common import MASKED_SCORE, Tensor
from keras_mvn.models import ViewNetwork

FOLDED_AT_ONCE = 8192

# Makes what `tf.gather` reads rows from.
MakeTable = Callable[[np.ndarray], Any]


def float_table(values: np.ndarray) -> tf.Variable:
    return tf.Variable(values, trainable=False)


class FoldedViews:
    """A view network in which a token costs two look-ups and its part of one softmax and one matrix product.

    It expects padding at the end of each text, as the tokeniser gives it.

    Args:
        network: A view network without a transformer.
        make_table: Holds each folded array: `float_table`, or `Int8Table`.
    """

    def __init__(self, network: ViewNetwork, make_table: MakeTable = float_table) -> None:
        self._network, selector = network, network.selector
        ids = tf.range(network.vocabulary_size)
        parts = [
            network.token_rows(ids[start : start + FOLDED_AT_ONCE]) for start in range(0, len(ids), FOLDED_AT_ONCE)
        ]
        rows, scores = np.concatenate(parts), np.concatenate([selector.score(part) for part in parts])
        rows[0] = scores[0] = 0  # Padding adds nothing to a view, or to the scores of the tokens after it.
        # A row of `scores` holds, for each view, what a token adds to its own score and then to each later token's.
        self._rows, self._scores, self._lags = make_table(rows), make_table(scores), scores.shape[1] // selector.views
        self._places = selector.place_scores().numpy() if selector.word_order else None

    def logits(self, ids: Tensor) -> Tensor:
        """The network's logits for `(batch, steps)` ids."""
        network = self._network
        scores, rows = self._token_scores(ids), tf.gather(self._rows, ids)
        if network.convolutions is not None:
            tokens, positions = network.distinct_tokens(ids)
            extra = network.convolutions(tf.gather(self._rows, tokens), positions, mask=tf.not_equal(ids, 0))
            rows = tf.concat([rows, extra], axis=1)
            scores = tf.concat([scores, tf.transpose(network.selector.extra_scores(extra), (0, 2, 1))], axis=2)
        return network.classify(network.chain(tf.matmul(tf.nn.softmax(scores), rows)))

    def _token_scores(self, ids: Tensor) -> Tensor:
        """The `(batch, views, steps)` scores. All lags come from one look-up, as look-ups take most of the time."""
        views, earlier = self._network.selector.views, self._lags - 1
        found = tf.transpose(tf.gather(self._scores, tf.pad(ids, [[0, 0], [earlier, 0]])), (0, 2, 1))
        scores = MASKED_SCORE * tf.cast(tf.equal(ids, 0), tf.float32)[:, None, :]
        if self._places is not None:
            places = tf.minimum(tf.range(tf.shape(ids)[1]), len(self._places) - 1)
            scores += tf.transpose(tf.gather(self._places, places))
        for lag in range(self._lags):
            scores += found[:, lag * views : (lag + 1) * views, earlier - lag : -lag or None]
        return scores


def fold(network: Any, make_table: MakeTable = float_table) -> Any:
    """The quickest thing that has the network's `logits`: its folded form, or else the network itself."""
    return FoldedViews(network, make_table) if network.folds else network
