from typing import Any

import keras
import tensorflow as tf

from keras_mvn.layers.common import Tensor, register, require_positive


@register
class SentenceSplitter(keras.layers.Layer):
    """Numbers the sentences of `(batch, steps)` ids from 1, and gives 0 for padding, end marks and unread tokens.

    The last sentence needs no end mark, and an empty sentence gets no number.

    Args:
        end_id: The id that follows a sentence.
        max_words: A longer sentence continues as the next one.
        max_sentences: Tokens after this many sentences are unread.

    >>> SentenceSplitter(end_id=2, max_words=2)(tf.constant([[7, 2, 2, 5, 6, 8, 0]])).numpy().tolist()
    [[1, 0, 0, 2, 2, 3, 0]]
    """

    def __init__(self, end_id: int, max_words: int = 40, max_sentences: int = 20, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_positive(end_id=end_id, max_words=max_words, max_sentences=max_sentences)
        self.end_id = end_id
        self.max_words = max_words
        self.max_sentences = max_sentences

    def _number_all(self, ids: Tensor) -> Tensor:
        is_end = tf.cast(tf.equal(ids, self.end_id), tf.int32)
        is_word = tf.cast(tf.not_equal(ids, 0), tf.int32) - is_end
        words_before = tf.cumsum(is_word, axis=1, exclusive=True)
        # A stretch runs up to an end mark. Their numbers are distinct over the batch.
        stretch = tf.cumsum(is_end, axis=1, exclusive=True) + tf.range(tf.shape(ids)[0])[:, None] * tf.shape(ids)[1]
        place = words_before - tf.gather(tf.math.unsorted_segment_min(words_before, stretch, tf.size(ids)), stretch)
        starts = is_word * tf.cast(tf.equal(place % self.max_words, 0), tf.int32)
        return tf.cumsum(starts, axis=1) * is_word

    def unread(self, ids: Tensor) -> Tensor:
        """For each text, whether `max_sentences` cuts it short."""
        return tf.reduce_any(self._number_all(ids) > self.max_sentences, axis=1)

    def call(self, ids: Tensor) -> Tensor:
        numbers = self._number_all(ids)
        return tf.where(numbers > self.max_sentences, 0, numbers)

    def compute_output_spec(self, ids: Tensor) -> Tensor:
        return keras.KerasTensor(ids.shape, "int32")

    def get_config(self) -> dict[str, Any]:
        limits = {"max_words": self.max_words, "max_sentences": self.max_sentences}
        return {**super().get_config(), "end_id": self.end_id, **limits}
