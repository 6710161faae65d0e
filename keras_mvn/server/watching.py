"""The model being served, and its replacement when the file changes."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from keras_mvn.errors import InputError
from keras_mvn.runtime import Signatures
from keras_mvn.storage import OpenModel, open_model

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.25


@dataclass(frozen=True)
class LoadedModel:
    """One version of the file, in memory and warmed up. Versions count from 1 in each run of the server."""

    version: int
    sha256: str
    labels: list[str]
    engine: str
    signatures: Signatures
    loaded_at: datetime

    def summary(self) -> dict[str, Any]:
        return {
            "version": self.version,
            "sha256": self.sha256,
            "loaded_at": self.loaded_at,
            "labels": self.labels,
            "engine": self.engine,
            "effort": self.signatures.effort,
        }


class WatchedModel:
    """Loads the model at `path`, and with `watch` each one that replaces it.

    Args:
        path: A `.keras` file.
        signatures_of: Applies the server's options to a model, or raises an `InputError` if they do not suit it.
        allow_label_change: Whether a replacement may have other labels, or the same ones in another order.

    Attributes:
        current: The latest model that could be loaded.
        refusal: Why the file is not that model, or "" if it is.
    """

    def __init__(self, path: Path, signatures_of: Callable[[OpenModel], Signatures], allow_label_change: bool) -> None:
        self.path, self._signatures_of, self._allow_label_change = path, signatures_of, allow_label_change
        self._tried = self._stamp()
        self.current = self._load(open_model(path), version=1)
        self.refusal = ""

    def watch(self, stop: threading.Event) -> None:
        """Takes up replacements until `stop` is set. A file that is still being copied is left until it settles."""
        previous = self._tried
        while not stop.wait(POLL_SECONDS):
            stamp = self._stamp()
            if stamp == previous != self._tried:
                self._tried = stamp
                self._reload()
            previous = stamp

    def _stamp(self) -> tuple[int, ...] | None:
        """Changes when the file is rewritten, renamed over, or reached through a changed link."""
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns

    def _reload(self) -> None:
        try:
            model = open_model(self.path)
            if model.digest != self.current.sha256:
                self._check_labels(model)
                self.current = self._load(model, self.current.version + 1)
            self.refusal = ""
        except Exception as error:  # Whatever is wrong with the new file, the old model goes on serving.
            self.refusal = str(error) or type(error).__name__
            logger.error("Still serving version %d. %s", self.current.version, self.refusal)

    def _check_labels(self, model: OpenModel) -> None:
        if model.predictor.labels != self.current.labels and not self._allow_label_change:
            raise InputError(
                f"{self.path} now has other labels, or another order of them, so `probabilities` would shift under "
                "running clients. Restart the server, with --allow-label-change to accept such changes in future."
            )

    def _load(self, model: OpenModel, version: int) -> LoadedModel:
        signatures, predictor = self._signatures_of(model), model.predictor
        signatures.warm_up()
        details = f"{len(predictor.labels)} labels, effort {signatures.effort}, on {predictor.engine}"
        logger.info("Loaded %s as version %d: %s, SHA-256 %s.", self.path, version, details, model.digest[:12])
        return LoadedModel(version, model.digest, predictor.labels, predictor.engine, signatures, datetime.now(UTC))
