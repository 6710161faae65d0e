from typing import Any

import keras
import tensorflow as tf

from keras_mvn.config import Pooling
from keras_mvn.layers.common import Shape, Tensor, as_table, register
from keras_mvn.layers.grouped import unpack
from keras_mvn.layers.grouped_bilstm import GroupedBiLSTM
from keras_mvn.layers.grouped_pooling import GroupedPooling


@register
class HierarchicalEncoder(keras.layers.Layer):
    """`groups` separate encoders: a word BiLSTM, pooling over each sentence, a sentence BiLSTM (Yang et al., 2016).

    Takes `(batch, steps, dim)` rows, or a table of them with `positions`, and the `(batch, steps)` `sentences` numbers
    of `SentenceSplitter`. Steps that are masked or numbered 0 are skipped, and so are sentences left without any.
    Gives `(batch, sentences, groups, 2 * units)` encodings and their `(batch, sentences)` mask.

    Args:
        groups: Number of encoders.
        units: Width of each direction of an LSTM.
        context_dim: Width of the word attention's context vector.
        pooling: How words are pooled: `"attention"`, `"mean"` or `"max"`.

    >>> encodings, mask = HierarchicalEncoder(3, units=4)(tf.ones((2, 3, 6)), tf.constant([[1, 1, 2], [1, 0, 0]]))
    >>> tuple(encodings.shape), mask.numpy().tolist()
    ((2, 2, 3, 8), [[True, True], [True, False]])
    """

    def __init__(
        self, groups: int, units: int = 100, context_dim: int = 100, pooling: Pooling = "attention", **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.groups = groups
        self.units = units
        self.context_dim = context_dim
        self.pooling = pooling
        self.word_lstm = GroupedBiLSTM(groups, units, dtype=self.dtype_policy, name="word_lstm")
        self.word_pooling = GroupedPooling(pooling, context_dim, dtype=self.dtype_policy, name="word_pooling")
        self.sentence_lstm = GroupedBiLSTM(groups, units, dtype=self.dtype_policy, name="sentence_lstm")

    def build(self, rows_shape: Shape) -> None:
        self.word_lstm.build(rows_shape)
        self.word_pooling.build((None, None, self.groups, 2 * self.units))
        self.sentence_lstm.build((None, None, self.groups, 2 * self.units))

    def call(
        self, rows: Tensor, sentences: Tensor, positions: Tensor = None, mask: Tensor = None, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        table, positions = as_table(rows, positions)
        places = tf.where(sentences > 0 if mask is None else (sentences > 0) & tf.cast(mask, tf.bool))
        slots = tf.maximum(tf.reduce_max(tf.cast(sentences, tf.int32)), 0) + 1
        keys = tf.cast(places[:, 0], tf.int32) * slots + tf.cast(tf.gather_nd(sentences, places), tf.int32)
        keys, _, word_counts = tf.unique_with_counts(keys)
        batch = tf.shape(sentences)[0]
        sentence_counts = tf.math.unsorted_segment_sum(tf.ones_like(keys), keys // slots, batch)

        words = self.word_lstm.read(table[None], tf.gather_nd(positions, places), word_counts, training)
        encodings = self.sentence_lstm.read(self.word_pooling.pool(words, word_counts), None, sentence_counts, training)
        sentence_mask = tf.sequence_mask(sentence_counts, tf.maximum(tf.reduce_max(sentence_counts), 1))
        return unpack(encodings, sentence_mask), sentence_mask

    def compute_output_spec(
        self, rows: Tensor, sentences: Tensor, positions: Tensor = None, mask: Tensor = None, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        shape = (sentences.shape[0], None, self.groups, 2 * self.units)
        return keras.KerasTensor(shape, self.compute_dtype), keras.KerasTensor(shape[:2], "bool")

    def compute_mask(self, *_: Any) -> None:
        return None

    def get_config(self) -> dict[str, Any]:
        sizes = {"groups": self.groups, "units": self.units, "context_dim": self.context_dim}
        return {**super().get_config(), **sizes, "pooling": self.pooling}
