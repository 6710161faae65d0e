"""The file from which an interrupted run resumes."""

import logging
import signal
import threading
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from keras_mvn.data.atomic import atomic_path, check_writable
from keras_mvn.errors import InputError
from keras_mvn.training.job import Job
from keras_mvn.training.loop.state import RunState, pack_states, unpack_states

logger = logging.getLogger(__name__)

# The most between two checkpoints, and the least between those that end an epoch.
SECONDS_BETWEEN, SECONDS_BETWEEN_EPOCHS = 180, 5
MAGIC = b"keras-mvn checkpoint "


class Checkpoints:
    """Holds the progress of a job's networks, and keeps it in the file that the `checkpoint` setting names, if any.

    Only the chief reads and writes, so workers need no shared disk.

    Attributes:
        states: Each network's progress, by the name of its branch. Given `states` take the place of the file's.
    """

    def __init__(self, job: Job, states: dict[str, RunState] | None = None) -> None:
        self._devices = devices = job.devices
        self._terminated, self._has_saved, self._saved_at = False, False, time.monotonic()
        self.path = job.settings.checkpoint if devices.is_chief else None
        self._header = MAGIC + job.digest().encode() if self.path or devices.has_workers else b""
        if devices.anywhere(devices.from_chief(self._header) != self._header):
            raise InputError("The workers' data or settings differ. Give every worker the same.")
        self._enabled = devices.anywhere(bool(self.path))
        if self.path:
            check_writable(self.path)
        self.states = states or self._restore()

    def _restore(self) -> dict[str, RunState]:
        content = self._devices.from_chief(self._read())
        try:
            states = unpack_states(content) if content else {}
        except zipfile.BadZipFile, EOFError, ValueError, KeyError, TypeError:
            logger.warning("The checkpoint is damaged. Starting afresh.")
            return {}
        if unfinished := [state for state in states.values() if state.snapshot]:
            logger.info("Resuming at epoch %d, step %d.", unfinished[-1].epoch + 1, unfinished[-1].step)
        return states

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

    def save_if_due(self, state: RunState, snapshot: Callable[[], list[np.ndarray]], epoch_ended: bool) -> None:
        """After a SIGTERM to any worker, also ends the process on all of them."""
        stopping = self._enabled and self._devices.anywhere(self._terminated)
        wait = SECONDS_BETWEEN_EPOCHS * self._has_saved if epoch_ended else SECONDS_BETWEEN
        if self.path and (stopping or time.monotonic() >= self._saved_at + wait):
            state.snapshot = snapshot()
            with atomic_path(self.path) as temporary, temporary.open("wb") as file:
                file.writelines([self._header, pack_states(self.states)])
            self._has_saved, self._saved_at = True, time.monotonic()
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
