"""Vectors that are slow to compute, kept on disk between runs: texts' embeddings, and a teacher's probabilities."""

import hashlib
import logging
import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

logger = logging.getLogger(__name__)


MAX_BYTES = 2**30
# As many as an interrupted run can lose. A large encoder computes them in a minute or two.
VECTORS_BETWEEN_SAVES = 4096
BYTES_IN_USE = (
    "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
)
DELETE_OLDEST = "DELETE FROM vectors WHERE rowid IN (SELECT rowid FROM vectors ORDER BY rowid LIMIT 16)"


def default_folder(name: str) -> Path:
    """The folder called `name` in the user's cache for this package."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "keras-mvn", name)


class VectorCache:
    """An SQLite file of float32 vectors under hashed keys, which only its owner can read. Runs can share it.

    A cache only saves time, so one that cannot be read or written is given up with a warning.

    Args:
        folder: Where the file is kept. With None nothing is kept.
        max_bytes: Past this size, the oldest vectors make room for new ones.
    """

    def __init__(self, folder: str | Path | None, max_bytes: int = MAX_BYTES) -> None:
        self.path = None if folder is None else Path(folder).expanduser() / "vectors.sqlite"
        self.max_bytes = max_bytes

    def get(self, namespace: str, keys: Sequence[bytes], compute: Callable[[list[int]], np.ndarray]) -> np.ndarray:
        """The vector of each key, computing those that are not yet stored, each once.

        Args:
            namespace: Tells apart the things that compute vectors, such as by a model's digest.
            keys: What each vector is computed from. There is at least one, and only their hashes are stored.
            compute: Maps indices into `keys` to a matrix with a row for each.
        """
        hashes = [hashlib.sha256(namespace.encode() + b"\0" + key).digest()[:16] for key in keys]
        known = self._transact(lambda database: _read(database, hashes)) or {}
        missing = sorted({key: index for index, key in enumerate(hashes) if key not in known}.values())
        for start in range(0, len(missing), VECTORS_BETWEEN_SAVES):
            indices = missing[start : start + VECTORS_BETWEEN_SAVES]
            vectors = np.asarray(compute(indices), "<f4")
            new = {hashes[index]: vector.tobytes() for index, vector in zip(indices, vectors, strict=True)}
            self._transact(partial(_write, vectors=new, max_bytes=self.max_bytes))
            known |= new
        return np.frombuffer(bytearray().join(map(known.__getitem__, hashes)), "<f4").reshape(len(keys), -1)

    def _transact[Result](self, action: Callable[[sqlite3.Connection], Result]) -> Result | None:
        if self.path is None:
            return None
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.touch(mode=0o600)
            with closing(sqlite3.connect(self.path, timeout=60)) as database, database:
                database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB UNIQUE, vector BLOB)")
                return action(database)
        except (OSError, sqlite3.Error) as error:
            logger.warning("Going on without the cache %s (%s). If it is damaged, delete it.", self.path, error)
            self.path = None
            return None


def _read(database: sqlite3.Connection, keys: list[bytes]) -> dict[bytes, bytes]:
    database.execute("BEGIN")  # Otherwise each query would lock the file anew.
    query = "SELECT key, vector FROM vectors WHERE key = ?"
    return dict(row for key in keys for row in database.execute(query, [key]))


def _write(database: sqlite3.Connection, vectors: dict[bytes, bytes], max_bytes: int) -> None:
    database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", vectors.items())
    while database.execute(BYTES_IN_USE).fetchone()[0] > max_bytes:
        if not database.execute(DELETE_OLDEST).rowcount:
            break
