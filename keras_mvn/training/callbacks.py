"""Weight averaging, early stopping and the progress bar."""

import logging
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from keras_mvn.errors import InputError
from keras_mvn.training.blend import Blend

logger = logging.getLogger(__name__)

Logs = dict[str, Any]
MIN_IMPROVEMENT = 0.001  # Of the best loss so far.


class WeightAverage(keras.callbacks.Callback):
    """Keeps a running average of the trainable weights, updated every `period` steps and at each epoch's end."""

    def __init__(self, decay: float, period: int, steps_per_epoch: int) -> None:
        super().__init__()
        self.decay, self.period, self.steps_per_epoch = decay, period, steps_per_epoch
        self.weights: list[np.ndarray] = []

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self._due = self.period

    def on_train_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        if self.decay and self._due <= batch + 1 < self.steps_per_epoch:
            self._due += self.period
            self._update()

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        if logs and not np.isfinite(logs["loss"]):
            raise InputError("Training diverged: the loss is no longer finite. Lower `learning_rate`.")
        self._update()

    def _update(self) -> None:
        current = [weight.numpy() for weight in self.model.trainable_weights]
        for now, average in zip(current, self.weights, strict=False):
            now *= 1 - self.decay
            now += self.decay * average
        self.weights = current


class EarlyStopping(keras.callbacks.Callback):
    """Scores the averaged weights after each epoch, remembers the best, and stops when they no longer improve."""

    def __init__(
        self, average: WeightAverage, score: Callable[[list[np.ndarray]], Blend], patience: int, first_epoch: int
    ) -> None:
        super().__init__()
        self.average, self.score, self.patience, self.first_epoch = average, score, patience, first_epoch
        self.best: tuple[int, Blend, list[np.ndarray]] | None = None
        self._loss_to_beat, self._waited = np.inf, 0

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if epoch + 1 < self.first_epoch:
            return
        blend = self.score(self.average.weights)
        logs.update(val_loss=blend.loss, val_accuracy=blend.accuracy)
        if self.best is None or logs["val_loss"] < self.best[1].loss:
            self.best = epoch + 1, blend, self.average.weights
        self._waited += 1
        if logs["val_loss"] < self._loss_to_beat:
            self._loss_to_beat, self._waited = logs["val_loss"] * (1 - MIN_IMPROVEMENT), 0
        self.model.stop_training = self._waited >= self.patience


class ProgressBar(keras.callbacks.Callback):
    """A bar on a terminal's standard error, and otherwise a log line for each epoch."""

    def __init__(self, title: str, steps_per_epoch: int, shown: bool) -> None:
        super().__init__()
        console = Console(stderr=True)
        columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        self.title, self.steps_per_epoch, self._scores = title, steps_per_epoch, ""
        self.bar = Progress(
            *columns,
            console=console,
            transient=True,
            redirect_stdout=False,
            disable=not shown or not console.is_terminal,
        )
        self._task = self.bar.add_task(title, total=steps_per_epoch)

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self.bar.reset(self._task, description=f"{self.title}, epoch {epoch + 1}{self._scores}")

    def on_train_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        self.bar.update(self._task, completed=min(batch + 1, self.steps_per_epoch))

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if "val_accuracy" in logs:
            self._scores = f" (validation accuracy {logs['val_accuracy']:.1%})"
        if self.bar.disable:
            logger.info("%s, epoch %d: %s", self.title, epoch + 1, ", ".join(f"{k} {v:.3f}" for k, v in logs.items()))
