from typing import Any

import tensorflow as tf

from keras_mvn.layers.common import Tensor, register
from keras_mvn.layers.ngram_branch import NgramBranch


@register
class SparseNgramBranch(NgramBranch):
    """An `NgramBranch` for very many classes, of which each n-gram has weights for only a few.

    The table is in compressed sparse row form: `table` holds the values, `columns` their columns, and `starts` the
    place at which each row begins.

    Args:
        entries: Number of values, the squared scales included.

    >>> tuple(SparseNgramBranch([5, 7], num_classes=3000, entries=4)(tf.constant([[5, 6, 0]])).shape)
    (1, 3000)
    """

    def __init__(self, keys: Any, num_classes: int, once: bool = False, *, entries: int, **kwargs: Any) -> None:
        self.entries = entries
        super().__init__(keys, num_classes, once, **kwargs)

    def _add_table(self) -> None:
        self.table = self.add_weight(name="table", shape=(self.entries, 1), initializer="zeros")
        places: dict[str, Any] = {"dtype": "int32", "initializer": "zeros", "trainable": False}
        self.columns = self.add_weight(name="columns", shape=(self.entries,), **places)
        self.starts = self.add_weight(name="starts", shape=(len(self.keys) + 2,), **places)

    def is_class_weight(self) -> Any:
        return self.columns.numpy()[:, None] < self.num_classes

    def score_rows(self, rows: Tensor) -> Tensor:
        starts = tf.gather(self.starts.value, rows)
        sizes = tf.gather(self.starts.value, rows + 1) - starts
        found = tf.cast(tf.where(tf.range(tf.reduce_max(sizes)) < sizes[:, :, None]), tf.int32)
        texts, ngrams, offsets = tf.unstack(found, axis=1)
        places = tf.gather(tf.reshape(starts, (-1,)), texts * tf.shape(rows)[1] + ngrams) + offsets
        width = self.num_classes + 1
        cells = texts * width + tf.gather(self.columns.value, places)
        values = tf.reshape(tf.gather(self.table.value, places), (-1,))
        sums = tf.tensor_scatter_nd_add(tf.zeros([tf.shape(rows)[0] * width]), cells[:, None], values)
        return self.scores(tf.reshape(sums, (-1, width)))

    def folded_scores(self, ids: Tensor) -> Tensor:
        return self.score_rows(self.rows(ids))

    def call(self, ids: Tensor) -> Tensor:
        rows = self.rows(ids)
        if self.once:
            rows = tf.sort(rows)
            rows *= tf.cast(tf.not_equal(rows, tf.pad(rows, [[0, 0], [1, 0]])[:, :-1]), tf.int32)
        return self.score_rows(rows)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "entries": self.entries}
