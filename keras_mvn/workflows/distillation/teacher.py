"""A teacher's probabilities at full effort, computed once for each text."""

import logging
import time
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from keras_mvn.cache import VectorCache, default_folder

if TYPE_CHECKING:
    from keras_mvn.classifier import TextClassifier

logger = logging.getLogger(__name__)

SECONDS_BETWEEN_REPORTS = 30


class CachedTeacher:
    """Maps texts to probabilities. The cache holds them under hashes, and holds no text."""

    def __init__(self, teacher: "TextClassifier", cache: bool | Path) -> None:
        folder = default_folder("teachers") if cache is True else cache or None
        self._teacher, self._digest, self._cache = teacher, teacher.keras_model.digest(), VectorCache(folder)
        self._texts_read, self._reported = 0, time.monotonic()

    def __call__(self, texts: list[str]) -> np.ndarray:
        keys = [text.encode(errors="surrogatepass") for text in texts]
        return self._cache.get(self._digest, keys, lambda places: self._ask([texts[place] for place in places]))

    def _ask(self, texts: list[str]) -> np.ndarray:
        probabilities = self._teacher.predict_proba(texts, effort="full")
        self._texts_read += len(texts)
        if time.monotonic() > self._reported + SECONDS_BETWEEN_REPORTS:
            logger.info("The teacher has read %d texts.", self._texts_read)
            self._reported = time.monotonic()
        return probabilities
