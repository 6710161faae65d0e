"""What training, prediction and the export ask of any tokeniser."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from keras_mvn.text.normalization import MAX_BYTES_PER_TOKEN


class BaseTokenizer(keras.layers.Layer):
    """Turns `(batch,)` strings into `(batch, steps)` int32 ids, padded with 0."""

    sentences = False

    def __init__(self, tokens: Sequence[str], max_tokens: int, **kwargs: object) -> None:
        super().__init__(**kwargs)
        if max_tokens < 1:
            raise ValueError(f"`max_tokens` must be at least 1, got {max_tokens}.")
        # One string, since Keras inspects each item of a list whenever it saves, loads or exports a layer.
        self._lines = "\n".join(tokens)
        if "" in tokens or self._lines.count("\n") >= len(tokens):
            raise ValueError("`vocabulary` has a token that is empty or holds a line break.")
        self.vocabulary_size = len(tokens)
        self.max_tokens = max_tokens
        self.built = True
        self.supports_jit = False  # XLA has no string ops.

    def get_vocabulary(self) -> list[str]:
        """The tokens in id order."""
        return self._lines.split("\n")

    def split(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """The ids of each text's first `max_tokens * MAX_BYTES_PER_TOKEN` bytes."""
        raise NotImplementedError

    def portable(self) -> dict[str, Any] | None:
        """The JSON definition of an equal `runtime.tokenizer.PortableTokenizer`, or None if there can be none."""
        return None

    def tokenize(self, texts: tf.Tensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
        """Each text's ids, and whether the length limit cut it."""
        ids, cut = self.tokenize_uncut(texts)
        return ids[:, : self.max_tokens], cut

    def tokenize_uncut(self, texts: tf.Tensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
        """As `tokenize`, for a caller that drops the ids past `max_tokens` itself."""
        ids = self.split(texts)
        too_many_bytes = tf.strings.length(texts) > self.max_tokens * MAX_BYTES_PER_TOKEN
        return ids, too_many_bytes | (ids.row_lengths() > self.max_tokens)

    def call(self, texts: tf.Tensor) -> tf.Tensor:
        ids, _ = self.tokenize(tf.reshape(texts, (-1,)))
        return ids.to_tensor(shape=tf.stack([ids.nrows(), tf.maximum(tf.reduce_max(ids.row_lengths()), 1)]))

    def compute_output_spec(self, texts: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor((texts.shape[0], None), "int32")
