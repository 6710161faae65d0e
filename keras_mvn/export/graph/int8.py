"""Large tables in a byte for each value. They stay so in memory: only the rows that a text needs are expanded."""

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

    dtype = "float32"

    def __init__(self, values: np.ndarray) -> None:
        values = values.astype(np.float32)
        spread = np.sqrt(np.mean(np.square(values), axis=0, dtype=np.float64)).astype(np.float32)
        self._column_scales = np.where(spread > 0, spread, np.float32(1))
        values = values / self._column_scales
        codes = np.searchsorted(ROW_SCALES[:-1], np.abs(values).max(axis=1) / 127)
        self._codes = tf.Variable(codes.astype(np.uint8), trainable=False)
        self._values = tf.Variable(np.rint(values / ROW_SCALES[codes, None]).astype(np.int8), trainable=False)

    def sparse_read(self, ids: Tensor, name: str | None = None) -> Tensor:
        """The float32 rows at `ids`. `tf.gather` calls this, as it does for a variable."""
        row_scales = tf.gather(ROW_SCALES, tf.cast(tf.gather(self._codes, ids), tf.int32))
        return tf.cast(tf.gather(self._values, ids), tf.float32) * row_scales[..., None] * self._column_scales


class Int8Tables(keras.StatelessScope):
    """Int8 copies of the tables of the `TokenEmbedding` and `NgramBranch` layers in `models`.

    A graph that is traced inside this scope reads the copies. The layers themselves never change.
    """

    def __init__(self, *models: keras.layers.Layer) -> None:
        super().__init__()
        tables = [layer.table for model in models for layer in layers_of(model, TokenEmbedding)]
        tables += [layer.table for model in models for layer in layers_of(model, NgramBranch)]
        self.tables = {id(table): Int8Table(table.numpy()) for table in tables}

    def get_current_value(self, variable: keras.Variable) -> Int8Table | None:
        return self.tables.get(id(variable))
