"""Quicker forms of the fast stage's branches, with everything that depends only on the token worked out in advance."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from keras_mvn.layers.common import MASKED_SCORE, Tensor
from keras_mvn.layers.ngram_branch import NgramBranch
from keras_mvn.layers.ngram_keys import is_pair, unpack
from keras_mvn.models import ViewNetwork

FOLDED_AT_ONCE = 8192
# Within this bound, exponentials and their sums stay inside float32, so the softmax need not subtract a maximum.
LARGEST_SCORE = 75.0
SMALLEST_FLOAT = float(np.finfo(np.float32).tiny)

# Makes what `tf.gather` reads rows from.
MakeTable = Callable[[np.ndarray], Any]


def float_table(values: np.ndarray) -> tf.Variable:
    return tf.Variable(values, trainable=False)


class FoldedViews:
    """A view network in which a token costs a few look-ups, one exponential and its part of one matrix product.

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
        # A last column of ones makes the weighted sum carry the softmax's denominator. Padding adds nothing to either.
        rows = np.pad(np.concatenate(parts), ((0, 0), (0, 1)), constant_values=1)
        scores = np.concatenate([selector.score(part) for part in parts])
        rows[0] = scores[0] = 0
        # What a token adds to its own score, and to those of the tokens that follow it.
        by_lag = np.split(scores, scores.shape[1] // selector.views, axis=1)
        self._places = selector.place_scores().numpy() if selector.word_order else np.zeros_like(by_lag[0][:1])

        bound = np.sum([np.abs(table).max(axis=0) for table in (*by_lag, self._places)], axis=0)
        if network.convolutions is not None:
            bound = np.maximum(bound, np.abs(selector.query).sum(axis=1))
        self._may_overflow = bool(np.max(bound) > LARGEST_SCORE)
        self._rows, self._scores_by_lag = make_table(rows), list(map(make_table, by_lag))

    def logits(self, ids: Tensor) -> Tensor:
        """The network's logits for `(batch, steps)` ids."""
        network = self._network
        rows, scores = tf.gather(self._rows, ids), self._scores(ids)
        if network.convolutions is not None:
            tokens, positions = network.distinct_tokens(ids)
            extra = network.convolutions(tf.gather(self._rows, tokens)[:, :-1], positions, mask=tf.not_equal(ids, 0))
            rows = tf.concat([rows, tf.pad(extra, [[0, 0], [0, 0], [0, 1]], constant_values=1)], axis=1)
            scores = tf.concat([scores, network.selector.extra_scores(extra)], axis=1)
        if self._may_overflow:
            scores = tf.where(rows[:, :, -1:] > 0, scores, MASKED_SCORE)
            scores -= tf.reduce_max(scores, axis=1, keepdims=True)
        sums, totals = tf.split(tf.matmul(tf.exp(scores), rows, transpose_a=True), [rows.shape[2] - 1, 1], axis=2)
        return network.classify(network.chain(sums / tf.maximum(totals, SMALLEST_FLOAT)))

    def _scores(self, ids: Tensor) -> Tensor:
        steps = tf.shape(ids)[1]
        scores = tf.gather(self._places, tf.minimum(tf.range(steps), len(self._places) - 1))
        for lag, table in enumerate(self._scores_by_lag):
            scores += tf.gather(table, tf.pad(ids, [[0, 0], [lag, 0]])[:, :-lag] if lag else ids)
        return scores


def fold(network: Any, make_table: MakeTable = float_table) -> Any:
    """The quickest thing that has the network's `logits`: its folded form, or else the network itself."""
    return FoldedViews(network, make_table) if network.folds else network


def folded_ngram_logits(branch: NgramBranch, ids: Tensor) -> Tensor:
    """The logits of a branch that counts repeats, with one look-up for each token rather than two.

    A pair implies its last token, so that token's row is added to the pair's. onnxruntime does so once, as it loads.
    """
    with tf.init_scope():
        _, last_ids = unpack(branch.keys)
        implied = tf.constant(np.pad(branch.token_rows(last_ids).numpy() * is_pair(branch.keys), (1, 0)))

    table = tf.convert_to_tensor(branch.table)
    rows = tf.maximum(branch.token_rows(ids), branch.pair_rows(ids))
    return branch.scores(summed_rows(table + tf.gather(table, implied), rows))


def summed_rows(table: Tensor, rows: Tensor) -> Tensor:
    """For each text, the sum of the table's `(batch, count)` rows. ONNX has no sparse sum."""
    return tf.reduce_sum(tf.gather(table, rows), axis=1)
