"""The file from which an interrupted run resumes."""

import hashlib
import json
import logging
import signal
import threading
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from keras_mvn.config import Settings
from keras_mvn.data.atomic import atomic_path, check_writable
from keras_mvn.errors import InputError
from keras_mvn.training.devices import Devices
from keras_mvn.training.state import RunState
from keras_mvn.training.training_data import TrainingData

logger = logging.getLogger(__name__)

SECONDS_BETWEEN = 180
MAGIC = b"keras-mvn checkpoint "


class Checkpoints:
    """Only the chief reads and writes, so workers need no shared disk. Without a `checkpoint` setting, does nothing."""

    def __init__(self, data: TrainingData, settings: Settings, devices: Devices) -> None:
        self._devices, self._terminated, self._saved_at = devices, False, time.monotonic()
        self.path = settings.checkpoint if devices.is_chief else None
        self._header = b""
        if self.path or devices.has_workers:
            run = hashlib.sha256(json.dumps([data.digest(), settings.of_model()]).encode()).hexdigest()
            self._header = MAGIC + run.encode()
        if devices.anywhere(devices.from_chief(self._header) != self._header):
            raise InputError("The workers' data or settings differ. Give every worker the same.")
        self._enabled = devices.anywhere(bool(self.path))
        if self.path:
            check_writable(self.path)

    def restore(self) -> RunState | None:
        content = self._devices.from_chief(self._read())
        if not content:
            return None
        try:
            state = RunState.from_bytes(content)
        except (zipfile.BadZipFile, EOFError, ValueError, KeyError, TypeError):
            logger.warning("The checkpoint is damaged. Starting afresh.")
            return None
        logger.info("Resuming at epoch %d, step %d.", state.epoch + 1, state.step)
        return state

    def _read(self) -> bytes:
        if not self.path or not self.path.exists():
            return b""
        content = self.path.read_bytes()
        if not MAGIC.startswith(content[: len(MAGIC)]):
            raise InputError(f"{self.path} is not a checkpoint, and would be replaced. Choose another name.")
        if not content.startswith(self._header):
            logger.info("The checkpoint is of other data or settings. Starting afresh.")
            return b""
        return content[len(self._header) :]

    def save_if_due(self, snapshot: Callable[[], RunState], epoch_ended: bool) -> None:
        """After a SIGTERM to any worker, also ends the process on all of them."""
        stopping = self._enabled and self._devices.anywhere(self._terminated)
        if self.path and (epoch_ended or stopping or time.monotonic() > self._saved_at + SECONDS_BETWEEN):
            with atomic_path(self.path) as temporary, temporary.open("wb") as file:
                file.writelines([self._header, snapshot().to_bytes()])
            self._saved_at = time.monotonic()
        if stopping:
            logger.warning("Stopped. Repeat the command to resume.")
            raise SystemExit(128 + signal.SIGTERM)

    @contextmanager
    def deferring_termination(self) -> Iterator[None]:
        """Holds a SIGTERM back until the next `save_if_due`."""
        if not self._enabled or threading.current_thread() is not threading.main_thread():
            yield
            return
        previous = signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_terminated", True))
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, previous)
        if self._terminated:  # It came after the last save.
            signal.raise_signal(signal.SIGTERM)
