"""Large tables in a byte for each value. They stay so in memory: only the rows that a text needs are expanded."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import keras
import numpy as np
import tensorflow as tf

from keras_mvn.export.graph.parts import layers_of
from keras_mvn.layers import TokenEmbedding
from keras_mvn.layers.common import Tensor
from keras_mvn.layers.ngram_branch import NgramBranch

# A row's scale is one of these, so that it too takes one byte: four would undo the gain on a narrow table.
ROW_SCALES = np.exp2(np.arange(256, dtype=np.float32) / 8 - 26)


class Int8Table:
    """Holds `values` as int8 times a scale for each row and one for each column. Zeros stay exact."""

    def __init__(self, values: np.ndarray) -> None:
        values = values.astype(np.float32)
        spread = np.sqrt(np.mean(np.square(values), axis=0, dtype=np.float64)).astype(np.float32)
        self._column_scales = np.where(spread > 0, spread, np.float32(1))
        values = values / self._column_scales
        codes = np.searchsorted(ROW_SCALES[:-1], np.abs(values).max(axis=1) / 127)
        self._codes = tf.Variable(codes.astype(np.uint8), trainable=False)
        self._values = tf.Variable(np.rint(values / ROW_SCALES[codes, None]).astype(np.int8), trainable=False)

    def sparse_read(self, ids: Tensor) -> Tensor:
        """The float32 rows at `ids`, as `tf.Variable.sparse_read` gives them."""
        row_scales = tf.gather(ROW_SCALES, tf.cast(tf.gather(self._codes, ids), tf.int32))
        return tf.cast(tf.gather(self._values, ids), tf.float32) * row_scales[..., None] * self._column_scales


class Int8Layers:
    """Int8 copies of the tables of a model's `TokenEmbedding` and `NgramBranch` layers."""

    def __init__(self, *models: keras.layers.Layer) -> None:
        self.calls = [
            *((layer, _embedding_call(layer)) for model in models for layer in layers_of(model, TokenEmbedding)),
            *((layer, _ngram_call(layer)) for model in models for layer in layers_of(model, NgramBranch)),
        ]

    @contextmanager
    def standing_in(self) -> Iterator[None]:
        """A graph traced inside this block reads the copies. The layers are as they were afterwards."""
        for layer, call in self.calls:
            vars(layer)["call"] = call
        try:
            yield
        finally:
            for layer, _ in self.calls:
                del vars(layer)["call"]


def _embedding_call(layer: TokenEmbedding) -> Callable[[Tensor], Tensor]:
    table = Int8Table(layer.table.numpy())
    return lambda ids: tf.cast(table.sparse_read(ids), layer.compute_dtype)


def _ngram_call(layer: NgramBranch) -> Callable[[Tensor], Tensor]:
    table = Int8Table(layer.table.numpy())

    def call(ids: Tensor) -> Tensor:
        rows, texts = layer.present(ids)
        distinct, places = tf.unique(rows, out_idx=tf.int32)
        sums = tf.sparse.segment_sum(table.sparse_read(distinct), places, texts, num_segments=tf.shape(ids)[0])
        return layer.scores(sums)

    return call
