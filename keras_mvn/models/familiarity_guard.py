import base64
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_mvn.layers.common import Tensor, register
from keras_mvn.text.normalization import CONTINUATION

# A token's flags: it is familiar as a whole word; it is familiar even as part of a word; it continues a word.
AS_WORD, ANYWHERE, CONTINUES = 1, 2, 4
LONG_PIECE = 4
# Not zero, so that the likeliest label stays the likeliest.
UNFAMILIAR_SCALE = 0.001


@register
class FamiliarityGuard(keras.layers.Layer):
    """Flattens the `(batch, classes)` logits of texts that share no word or long piece with the training texts.

    Validation rows cannot calibrate such texts, which would otherwise get the class priors, or noise, as confidence.

    >>> guard = FamiliarityGuard.of(["[PAD]", "z", "##x", "late"], seen=np.array([False, True, True, True]))
    >>> guard.is_familiar(tf.constant([[1, 2], [3, 0], [1, 1]])).numpy().tolist()
    [False, True, True]
    """

    def __init__(self, flags: str, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.flags = np.frombuffer(base64.b64decode(flags), np.uint8).astype(np.int32)

    @classmethod
    def of(cls, vocabulary: Sequence[str], seen: np.ndarray) -> "FamiliarityGuard":
        """`seen` marks the tokens that the training texts have."""
        flags = np.array([CONTINUES * token.startswith(CONTINUATION) for token in vocabulary], np.uint8)
        for place in np.flatnonzero(seen).tolist():
            stem = vocabulary[place].removeprefix(CONTINUATION)
            if stem.isalnum() or not stem.isascii():  # Neither punctuation nor a mark such as [UNK].
                flags[place] |= ANYWHERE if len(stem) >= LONG_PIECE else 0 if flags[place] else AS_WORD
        return cls(base64.b64encode(flags.tobytes()).decode(), name="guard")

    @property
    def seen(self) -> np.ndarray:
        return self.flags & (AS_WORD | ANYWHERE) > 0

    def is_familiar(self, ids: Tensor) -> Tensor:
        """For `(batch, steps)` ids, whether each text has a token that counts as familiar."""
        # A short token scores 1, which a continuation after it takes away. A long one scores 2, and so always counts.
        scores = np.where(self.flags & ANYWHERE, 2, self.flags & AS_WORD).astype(np.float32)
        continued = tf.gather((self.flags >= CONTINUES).astype(np.float32), tf.pad(ids, [[0, 0], [0, 1]])[:, 1:])
        return tf.reduce_max(tf.gather(scores, ids) - continued, axis=1) > 0

    def call(self, logits: Tensor, ids: Tensor) -> Tensor:
        return logits * tf.where(self.is_familiar(ids), 1.0, UNFAMILIAR_SCALE)[:, None]

    def compute_output_spec(self, logits: Tensor, ids: Tensor) -> Tensor:
        return keras.KerasTensor(logits.shape, "float32")

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "flags": base64.b64encode(self.flags.astype(np.uint8).tobytes()).decode()}
