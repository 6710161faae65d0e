"""A teacher's probabilities, computed once for each batch of texts."""

import hashlib
import json
import logging
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from keras_mvn.data.atomic import atomic_path
from keras_mvn.errors import InputError

if TYPE_CHECKING:
    from keras_mvn.classifier import TextClassifier

logger = logging.getLogger(__name__)


def usual_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "keras-mvn", "teachers")


class CachedTeacher:
    """A file's name is a hash of the teacher and the texts. It holds probabilities, and no text."""

    def __init__(self, teacher: "TextClassifier", folder: Path) -> None:
        self._teacher, self._folder, self._digest = teacher, folder, teacher.keras_model.digest()
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot keep the teacher's answers in {folder}: {error.strerror}. Pass --cache."
            ) from error

    def __call__(self, texts: list[str]) -> np.ndarray:
        path = self._folder / f"{hashlib.sha256(json.dumps([self._digest, texts]).encode()).hexdigest()}.npy"
        with suppress(OSError, ValueError, EOFError):
            return np.load(path)
        started, probabilities = time.monotonic(), self._teacher.predict_proba(texts)
        logger.info(
            "The teacher read %d texts, at %.0f a second.", len(texts), len(texts) / (time.monotonic() - started)
        )
        with atomic_path(path) as temporary:
            np.save(temporary, probabilities)
        return probabilities
