"""A teacher's probabilities, computed once for each text."""

import hashlib
import logging
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from keras_mvn.errors import InputError

if TYPE_CHECKING:
    from keras_mvn.classifier import TextClassifier

logger = logging.getLogger(__name__)

# As many as an interrupted run can lose. A large encoder reads them in a minute or two.
TEXTS_BETWEEN_SAVES = 4096


def usual_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "keras-mvn", "teachers")


class CachedTeacher:
    """Each teacher has an SQLite file, which holds probabilities under a hash of the text, and no text."""

    def __init__(self, teacher: "TextClassifier", folder: Path) -> None:
        self._teacher, self._path = teacher, folder / f"{teacher.keras_model.digest()}.sqlite"
        with self._opened() as cache:
            cache.execute("CREATE TABLE IF NOT EXISTS answers (key BLOB PRIMARY KEY, probabilities BLOB)")

    def __call__(self, texts: list[str]) -> np.ndarray:
        keys = [hashlib.sha256(text.encode(errors="surrogatepass")).digest()[:16] for text in texts]
        with self._opened() as cache:
            query = "SELECT key, probabilities FROM answers WHERE key = ?"
            known = dict(row for key in keys for row in cache.execute(query, [key]))
        new = {key: text for key, text in zip(keys, texts, strict=True) if key not in known}
        unread = list(new)
        for start in range(0, len(unread), TEXTS_BETWEEN_SAVES):
            known |= self._ask({key: new[key] for key in unread[start : start + TEXTS_BETWEEN_SAVES]})
        return np.array([np.frombuffer(known[key], "<f4") for key in keys])

    def _ask(self, texts: dict[bytes, str]) -> dict[bytes, bytes]:
        started, probabilities = time.monotonic(), self._teacher.predict_proba(list(texts.values()))
        speed = len(texts) / (time.monotonic() - started)
        logger.info("The teacher read %d texts, at %.0f a second.", len(texts), speed)
        answers = dict(zip(texts, map(bytes, probabilities.astype("<f4")), strict=True))
        with self._opened() as cache:
            cache.executemany("INSERT OR IGNORE INTO answers VALUES (?, ?)", answers.items())
        return answers

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        """One transaction, so that other runs can share the file."""
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._path, timeout=60)) as cache, cache:
                yield cache
        except (OSError, sqlite3.Error) as error:
            raise InputError(
                f"Cannot keep the teacher's answers in {self._path}: {error}. Delete that file, or pass --cache."
            ) from error
