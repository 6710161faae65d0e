"""Texts' embeddings from a frozen encoder, computed as the runtime computes them, and cached."""

import hashlib
import importlib.metadata
import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from keras_mvn.cache import VectorCache, default_folder
from keras_mvn.export.onnx_int8 import encoder_graph
from keras_mvn.layers import FrozenEncoder
from keras_mvn.models import load_frozen_encoder
from keras_mvn.runtime.batching import TRANSFORMER_GROUPS, map_on_cores, padded_groups
from keras_mvn.runtime.stage import open_session
from keras_mvn.runtime.tokenizer import PortableTokenizer
from keras_mvn.text.encoder_tokenizer import EncoderTokenizer

logger = logging.getLogger(__name__)

DEFAULT_MAX_TOKENS = 256
SECONDS_BETWEEN_REPORTS = 15


class Embedder:
    """Embeds texts with the int8 ONNX graph of a frozen encoder, on all cores.

    Args:
        source: The encoder's model-hub name or folder.
        max_tokens: The most tokens to read of a text.
        cache: Whether to keep embeddings between runs, or the folder in which to keep them.

    Attributes:
        tokenizer, encoder: The Keras layers that give the same embeddings, within the rounding of int8.
    """

    def __init__(self, source: str, max_tokens: int | None = None, cache: bool | Path = True) -> None:
        self._start(*load_frozen_encoder(source, max_tokens or DEFAULT_MAX_TOKENS), cache)

    @classmethod
    def of(cls, tokenizer: EncoderTokenizer, encoder: FrozenEncoder, cache: bool | Path = True) -> Self:
        """The embedder for the layers of a trained model. It downloads nothing."""
        embedder = cls.__new__(cls)
        embedder._start(tokenizer, encoder, cache)
        return embedder

    def _start(self, tokenizer: EncoderTokenizer, encoder: FrozenEncoder, cache: bool | Path) -> None:
        self.tokenizer, self.encoder = tokenizer, encoder
        self._portable = PortableTokenizer(tokenizer.portable())
        self._cache = VectorCache(default_folder("embeddings") if cache is True else cache or None)
        graph = encoder_graph(encoder).SerializeToString()
        self._session = open_session(graph)
        # Another release of onnxruntime may round differently.
        self._digest = hashlib.sha256(graph).hexdigest() + importlib.metadata.version("onnxruntime")

    def count_tokens(self, texts: Sequence[str]) -> np.ndarray:
        """How many tokens the encoder reads for each text, marks included. Its time grows with their sum."""
        return self._portable.encode(texts).lengths + self.encoder.spec.added_tokens

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """The `(texts, encoder.width)` float32 embeddings. None depends on the other texts, or on the cache."""
        if not len(texts):
            return np.zeros((0, self.encoder.width), np.float32)
        tokens = self._portable.encode(texts)
        rows = np.split(tokens.ids, np.cumsum(tokens.lengths)[:-1])
        reported = time.monotonic()

        def compute(indices: list[int]) -> np.ndarray:
            nonlocal reported
            if time.monotonic() - reported > SECONDS_BETWEEN_REPORTS:
                logger.info("The encoder has read %d of %d texts.", indices[0], len(texts))
                reported = time.monotonic()
            return self._run(np.concatenate([rows[index] for index in indices]), tokens.lengths[indices])

        return self._cache.get(self._digest, [row.tobytes() for row in rows], compute)

    def _run(self, ids: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        vectors = np.empty((len(lengths), self.encoder.width), np.float32)

        def run_group(group: tuple[np.ndarray, np.ndarray]) -> None:
            indices, padded = group
            vectors[indices] = self._session.run(None, {"ids": padded})[0]

        map_on_cores(run_group, list(padded_groups(ids, lengths, TRANSFORMER_GROUPS)))
        return vectors
