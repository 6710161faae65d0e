import base64
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_mvn.layers.common import Tensor, register
from keras_mvn.models.familiarity import ANY_KNOWN_WORD, KNOWN_TOKENS
from keras_mvn.text.normalization import CONTINUATION

# A token's flags: it is a known word if nothing continues it; it is one even as part of a word; it continues a word;
# a training text has it. Format 1 has no flag of the last kind.
AS_WORD, ANYWHERE, CONTINUES, SEEN = 1, 2, 4, 8
LONG_PIECE = 4


@register
class FamiliarityGuard(keras.layers.Layer):
    """Maps `(batch, steps)` ids to two signals of familiarity, by name.

    They are the fraction of a text's tokens that the training texts have, and whether it shares a word or a long piece
    with them at all.

    >>> guard = FamiliarityGuard.of(["[PAD]", "z", "##x", "late", "odd"], seen=np.array([0, 1, 1, 1, 0], bool))
    >>> {name: values.numpy().tolist() for name, values in guard(tf.constant([[1, 2], [3, 4]])).items()}
    {'known_tokens': [1.0, 0.5], 'any_known_word': [0.0, 1.0]}
    """

    def __init__(self, flags: str, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.flags = np.frombuffer(base64.b64decode(flags), np.uint8).astype(np.int32)

    @classmethod
    def of(cls, vocabulary: Sequence[str], seen: np.ndarray) -> FamiliarityGuard:
        """`seen` marks the tokens that the training texts have."""
        flags = np.array([CONTINUES * token.startswith(CONTINUATION) for token in vocabulary], np.uint8)
        flags[seen] |= SEEN
        for place in np.flatnonzero(seen).tolist():
            stem = vocabulary[place].removeprefix(CONTINUATION)
            if stem.isalnum() or not stem.isascii():  # Neither punctuation nor a mark such as [UNK].
                flags[place] |= ANYWHERE if len(stem) >= LONG_PIECE else 0 if flags[place] & CONTINUES else AS_WORD
        return cls(base64.b64encode(flags.tobytes()).decode(), name="guard")

    @property
    def seen(self) -> np.ndarray:
        return self.flags & (AS_WORD | ANYWHERE | SEEN) > 0

    def call(self, ids: Tensor) -> dict[str, Tensor]:
        # A short token scores 1, which a continuation after it takes away. A long one scores 2, and so always counts.
        scores = np.where(self.flags & ANYWHERE, 2, self.flags & AS_WORD).astype(np.float32)
        continued = tf.gather((self.flags & CONTINUES > 0).astype(np.float32), tf.pad(ids, [[0, 0], [0, 1]])[:, 1:])
        any_known = tf.cast(tf.reduce_max(tf.gather(scores, ids) - continued, axis=1) > 0, tf.float32)
        known = tf.reduce_sum(tf.gather(self.seen.astype(np.float32), ids), axis=1)
        lengths = tf.reduce_sum(tf.cast(tf.minimum(ids, 1), tf.float32), axis=1)
        return {KNOWN_TOKENS: known / tf.maximum(lengths, 1), ANY_KNOWN_WORD: any_known}

    def compute_output_spec(self, ids: Tensor) -> dict[str, Tensor]:
        return {name: keras.KerasTensor(ids.shape[:1], "float32") for name in (KNOWN_TOKENS, ANY_KNOWN_WORD)}

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "flags": base64.b64encode(self.flags.astype(np.uint8).tobytes()).decode()}
