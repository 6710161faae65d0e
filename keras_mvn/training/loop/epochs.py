"""Trains a network epoch by epoch: until its validation loss stops falling, and then again on other rows."""

import json
import logging
import time
from collections.abc import Callable

import numpy as np

from keras_mvn.errors import InputError
from keras_mvn.models.network import Weights
from keras_mvn.training.blend import Blend
from keras_mvn.training.job import Job
from keras_mvn.training.loop.board import Board
from keras_mvn.training.loop.checkpoints import Checkpoints
from keras_mvn.training.loop.progress import Forecast, ProgressBar
from keras_mvn.training.loop.state import RunState
from keras_mvn.training.loop.steps import NetworkFitter

logger = logging.getLogger(__name__)

MOST_EPOCHS = 40
EPOCHS_WITHOUT_VALIDATION, CONTINUED_EPOCHS_WITHOUT_VALIDATION = 8, 2
# With little data, an epoch is a few steps, and its validation score is mostly noise.
FEWEST_STEPS = 100
PATIENCE_STEPS = 300
AVERAGES_PER_EPOCH = 4
# Signals and the clock are noticed only between calls into TensorFlow.
STEPS_PER_CALL, SLOW_STEPS_PER_CALL = 32, 2

Judge = Callable[[np.ndarray], Blend]  # From the network's validation logits to the blend that they are part of.


class EpochLoop:
    """Drives the `fitter` of the branch called `name`. After either phase, `weights` are the ones to use."""

    def __init__(self, name: str, job: Job, fitter: NetworkFitter, checkpoints: Checkpoints) -> None:
        self._name, self._job, self._fitter, self._checkpoints = name, job, fitter, checkpoints
        self._board = Board(job.settings.log_dir) if job.settings.log_dir and job.devices.is_chief else None
        self.state = checkpoints.states.setdefault(name, RunState())
        self.weights: Weights = {}

    def select(self, judge: Judge) -> None:
        """Trains on the training rows, and keeps the epoch with the lowest validation loss."""
        state, rows = self.state, self._job.rows
        if not state.is_selected:
            self._train_until_no_gain(judge)
            state.is_selected, state.average, state.snapshot = True, {}, []
            self._say_what_was_best()
            if self._board and len(rows.validation) and not rows.multi_label:
                predicted = judge(self._fitter.logits(state.best_weights, rows.validation)).logits.argmax(axis=1)
                self._board.log_confusions(state.best_epoch, rows.labels[rows.validation], predicted, rows.classes)
        self.weights = state.best_weights

    def repeat(self, rows: np.ndarray, is_final: bool) -> None:
        """Trains from the start on `rows`, for the best number of epochs. Only the final refit is checkpointed."""
        state, epochs = self.state if is_final else RunState(), self.state.best_epoch
        if not state.refitting:
            state.refitting, state.epoch, state.step, state.snapshot = True, 0, 0, self._fitter.initial_snapshot
        self._run_epochs(state, rows, is_done=lambda: state.epoch >= epochs)
        self.weights = state.average
        if is_final:
            logger.info("Refitted the %s on all rows, for %s.", self._name, _epochs(epochs))

    def _train_until_no_gain(self, judge: Judge) -> None:
        job, state, schedule = self._job, self.state, self._fitter.schedule
        steps, validates = self._fitter.steps_per_epoch(job.rows.training), len(job.rows.validation) > 0
        first_scored = min(-(-FEWEST_STEPS // steps), MOST_EPOCHS, schedule.epochs or MOST_EPOCHS)
        patience = schedule.patience or int(np.clip(-(-PATIENCE_STEPS // steps), 2, 5))
        unvalidated = CONTINUED_EPOCHS_WITHOUT_VALIDATION if job.start else EPOCHS_WITHOUT_VALIDATION
        most = schedule.epochs or (MOST_EPOCHS if validates else max(first_scored, unvalidated))

        def score_epoch() -> dict[str, float]:
            is_due = state.epoch >= first_scored or job.is_out_of_time()
            state.keep_if_best(scores := self._validate(judge) if validates and is_due else {})
            return scores

        def is_done() -> bool:
            is_cut_short = bool(state.best_scores) and job.is_out_of_time()
            return state.epoch >= most or state.epochs_without_gain() >= patience or is_cut_short

        forecast = Forecast(steps, (most - state.epoch) * steps - state.step) if self._fitter.is_slow else None
        self._run_epochs(state, job.rows.training, is_done, score_epoch, forecast)

    def _run_epochs(
        self,
        state: RunState,
        rows: np.ndarray,
        is_done: Callable[[], bool],
        score_epoch: Callable[[], dict[str, float]] = dict,
        forecast: Forecast | None = None,
    ) -> None:
        fitter, averaging = self._fitter, self._fitter.schedule.averaging
        if state.snapshot:
            fitter.restore(state.snapshot)
        steps, batches = fitter.steps_per_epoch(rows), fitter.batches(rows, state.epoch, state.step)
        period, per_call = -(-steps // AVERAGES_PER_EPOCH), SLOW_STEPS_PER_CALL if fitter.is_slow else STEPS_PER_CALL
        started, first_step = time.perf_counter(), state.step
        with ProgressBar(self._job.settings.progress) as bar, self._checkpoints.deferring_termination():
            while not is_done():
                bar.show_step(state, steps)
                count = min(per_call, period - state.step % period, steps - state.step)
                fitter.run_steps(batches, count)
                state.step += count
                if forecast:
                    forecast.count(count)
                # Out of time with no epoch scored yet, the steps so far have to do as one.
                is_cut_short = not (state.refitting or state.best_scores) and self._job.is_out_of_time()
                epoch_ends = state.step == steps or is_cut_short
                if epoch_ends or (averaging and state.step % period == 0):
                    state.add_to_average(fitter.weights(), averaging)
                if epoch_ends:
                    speed = len(rows) * (state.step - first_step) / steps / (time.perf_counter() - started)
                    self._end_epoch(state, score_epoch, speed)
                    started, first_step = time.perf_counter(), 0
                if state is self.state:
                    self._checkpoints.save_if_due(state, fitter.snapshot, epoch_ends)

    def _end_epoch(self, state: RunState, score_epoch: Callable[[], dict[str, float]], speed: float) -> None:
        logs = self._fitter.take_logs()
        if not np.isfinite(logs["loss"]):
            raise InputError("Training diverged: the loss is no longer finite. Lower `learning_rate`.")
        state.epoch, state.step = state.epoch + 1, 0
        logs |= score_epoch()
        if not state.refitting:
            state.history.append(logs)
        if self._board and state is self.state:
            rate = float(self._fitter.network.optimizer.learning_rate.numpy())
            self._board.log_epoch(
                state.epoch, logs | {"learning_rate": rate, "texts_per_second": speed}, state.refitting
            )

    def _validate(self, judge: Judge) -> dict[str, float]:
        """The chief's scores, so that all workers stop at the same epoch."""
        devices, scores = self._job.devices, {}
        if devices.is_chief:
            blend = judge(self._fitter.logits(self.state.average, self._job.rows.validation))
            scores = {"val_loss": blend.loss, "val_accuracy": blend.accuracy}
        return json.loads(devices.from_chief(json.dumps(scores).encode()))

    def _say_what_was_best(self) -> None:
        state, scores = self.state, self.state.best_scores
        best = (
            f" Epoch {state.best_epoch} was best, with a validation loss of {scores['val_loss']:.3f}." if scores else ""
        )
        logger.info("Trained the %s for %s.%s", self._name, _epochs(state.epoch), best)


def _epochs(count: int) -> str:
    return f"{count} epoch{'s' * (count != 1)}"
