"""Training from start to finish: fit both branches, stop early, blend, and refit on all rows."""

import json
import logging
import time
from collections.abc import Callable
from dataclasses import asdict, replace

import numpy as np

from keras_mvn.config import Settings
from keras_mvn.data import Examples
from keras_mvn.errors import InputError
from keras_mvn.models import NETWORKS
from keras_mvn.models.text_model import TextModel, length_limits
from keras_mvn.report import TrainingReport, pack_fingerprints
from keras_mvn.trained import Trained
from keras_mvn.training.blend import Blend
from keras_mvn.training.board import Board
from keras_mvn.training.checkpoints import Checkpoints
from keras_mvn.training.devices import Devices, choose_devices
from keras_mvn.training.graphs import releasing_graphs
from keras_mvn.training.network_fit import NetworkFitter
from keras_mvn.training.preparation import prepare
from keras_mvn.training.progress import Forecast, ProgressBar
from keras_mvn.training.replay import with_replay
from keras_mvn.training.state import RunState
from keras_mvn.training.training_data import TrainingData
from keras_mvn.training.validation import Validation

logger = logging.getLogger(__name__)

MOST_EPOCHS = 40
EPOCHS_WITHOUT_VALIDATION, MORE_EPOCHS_WITHOUT_VALIDATION = 8, 2
# With little data, an epoch is a few steps and its validation score mostly noise.
FEWEST_STEPS = 100
PATIENCE_STEPS = 300
AVERAGES_PER_EPOCH = 4
SHARE_WORTH_REFITTING = 0.05


def train(examples: Examples, validation: Examples | None, settings: Settings, start: Trained | None = None) -> Trained:
    devices = choose_devices(settings)
    data, settings = prepare(examples, validation, settings, start)
    if start:
        data = with_replay(data, settings.seed)
    data = data.with_label_names()
    sizes = data.labelled_rows, data.num_classes, len(data.validation_rows)
    logger.info("Training on %d rows of %d classes, validating on %d.", *sizes)
    with devices.reporting_lost_workers(), releasing_graphs():
        trainer = Trainer(data, settings, devices)
        trainer.select()
        return trainer.finish()


def is_slow(settings: Settings) -> bool:
    """LSTMs and encoders take too long to train twice unasked, or to go many steps without hearing a signal."""
    return NETWORKS[settings.model].reads_sentences or settings.encoder is not None


def refits(data: TrainingData, settings: Settings) -> bool:
    """Whether a run ends by training again with its held-out rows."""
    held = 0 if data.validation_given else len(data.validation_rows)
    worthwhile = held >= SHARE_WORTH_REFITTING * (held + data.labelled_rows)
    by_default = worthwhile and not is_slow(settings)
    return held > 0 and (by_default if settings.refit is None else settings.refit)


class Trainer:
    """One run on prepared data. Runs that differ only in the network can share a `validation`."""

    def __init__(
        self, data: TrainingData, settings: Settings, devices: Devices, validation: Validation | None = None
    ) -> None:
        self.data, self.settings, self.devices = data, settings, devices
        self._board = Board(settings.log_dir) if settings.log_dir and devices.is_chief else None
        self._checkpoints = Checkpoints(data, settings, devices)
        resumed = self._checkpoints.restore()
        self.validation = validation or Validation(data, settings)
        self.fitter = NetworkFitter(data, settings, devices.strategy)
        self.state = resumed or RunState(self.validation.usual)
        self._forecast: Forecast | None = None
        if resumed:
            self.fitter.set_variables(resumed.variables)

    def select(self, interrupted: Callable[[], bool] = lambda: False) -> Blend:
        """Trains until the validation loss stops falling, and gives the best epoch's blend and scores.

        `interrupted` is asked after each epoch, and can end this sooner.
        """
        state, settings, rows = self.state, self.settings, self.data.training_rows
        if state.refitting:  # Resumed after this phase.
            return state.blend
        steps = self.fitter.steps_per_epoch(rows)
        first_scored = min(-(-FEWEST_STEPS // steps), MOST_EPOCHS, settings.epochs or MOST_EPOCHS)
        patience = settings.patience or int(np.clip(-(-PATIENCE_STEPS // steps), 2, 5))
        has_validation = len(self.validation.rows) > 0
        blindly = MORE_EPOCHS_WITHOUT_VALIDATION if self.data.start else EPOCHS_WITHOUT_VALIDATION
        most = settings.epochs or (MOST_EPOCHS if has_validation else max(first_scored, blindly))
        self._forecast = Forecast(steps, (most - state.epoch) * steps - state.step) if is_slow(settings) else None

        def score_epoch() -> dict[str, float]:
            blend = self._validate() if has_validation and state.epoch >= first_scored else self.validation.usual
            state.keep_if_best(blend)
            return {"val_loss": blend.loss, "val_accuracy": blend.accuracy or 0} if blend.loss is not None else {}

        def is_done() -> bool:
            cut_short = state.blend.loss is not None and interrupted()
            return state.epoch >= most or state.epochs_without_gain() >= patience or cut_short

        self.run_epochs(rows, is_done, score_epoch)
        if self._board and has_validation and not self.data.multi_label:
            predicted = self.validation_probabilities().argmax(axis=1)
            self._board.log_confusions(state.best_epoch, self.validation.labels, predicted, self.data.classes)
        return state.blend

    def validation_probabilities(self) -> np.ndarray:
        """Those of the best epoch, between `select` and `finish`."""
        logits = self.fitter.logits(self.state.best_weights, self.validation.rows)
        return self.validation.probabilities(logits, self.state.blend)

    def finish(self) -> Trained:
        """The model of the best epoch, refitted on all rows where that is worth it."""
        data, state, rows = self.data, self.state, self.data.training_rows
        weights, branch = state.best_weights, self.validation.ngrams
        if refits(data, self.settings):
            rows = np.union1d(rows, data.validation_rows)
            if not state.refitting:
                state.refitting, state.epoch, state.step, state.average, state.best_weights = True, 0, 0, [], []
                self.fitter.set_variables(self.fitter.initial_variables)
            branch = self.validation.start_ngrams(rows)
            self.run_epochs(rows, lambda: state.epoch >= state.best_epoch)
            weights = state.average

        ngrams, (network_weight, *mixture) = branch.result(), state.blend.weights
        model = TextModel(
            data.tokenizer,
            self.fitter.finished(weights),
            ngrams.branch(*mixture) if ngrams else None,
            network_weight,
            self.validation.guard(state.refitting),
            state.blend.offset,
            state.blend.thresholds if data.multi_label else 0.5,
            self.validation.at_least_one,
        )
        return Trained(model, data.classes, self._report(rows[~data.invented[rows]]))

    def _report(self, rows: np.ndarray) -> TrainingReport:
        data, state = self.data, self.state
        inherited = [earlier.report.fingerprints for earlier in (data.start, data.teacher) if earlier]
        return TrainingReport(
            training_rows=len(rows),
            validation_rows=len(data.validation_rows),
            validation_accuracy=state.blend.accuracy,
            epochs=state.best_epoch,
            refitted=state.refitting,
            cut_texts=self._count_cut(),
            history=state.history,
            multi_label=data.multi_label,
            blend=tuple(state.blend.weights),
            precision_curve=[(confidence, count, right) for confidence, count, right in state.blend.precision_curve],
            trained_on=pack_fingerprints(data.fingerprints[rows], *inherited),
        )

    def run_epochs(
        self, rows: np.ndarray, is_done: Callable[[], bool], score_epoch: Callable[[], dict[str, float]] = dict
    ) -> None:
        state, steps = self.state, self.fitter.steps_per_epoch(rows)
        batches, period = self.fitter.batches(rows, state.epoch, state.step), -(-steps // AVERAGES_PER_EPOCH)
        steps_per_call = 2 if is_slow(self.settings) else 32
        averaging = 0 if self.settings.encoder else self.settings.averaging  # A falling rate settles the weights.
        started, first_step = time.perf_counter(), state.step
        with ProgressBar(self.settings.progress) as bar, self._checkpoints.deferring_termination():
            while state.step or not is_done():
                bar.show_step(state, steps)
                count = min(steps_per_call, period - state.step % period, steps - state.step)
                self.fitter.run_steps(batches, count)
                state.step += count
                if self._forecast:
                    self._forecast.count(count)
                if state.step == steps or (averaging and state.step % period == 0):
                    state.add_to_average(self.fitter.weights(), averaging)
                if state.step == steps:
                    speed = len(rows) * (1 - first_step / steps) / (time.perf_counter() - started)
                    bar.show_epoch(state, self._end_epoch(score_epoch, speed))
                    started, first_step = time.perf_counter(), 0
                self._checkpoints.save_if_due(
                    lambda: replace(state, variables=self.fitter.variables()), epoch_ended=state.step == 0
                )

    def _end_epoch(self, score_epoch: Callable[[], dict[str, float]], speed: float) -> dict[str, float]:
        state, logs = self.state, self.fitter.take_logs()
        if not np.isfinite(logs["loss"]):
            raise InputError("Training diverged: the loss is no longer finite. Lower `learning_rate`.")
        state.epoch, state.step = state.epoch + 1, 0
        logs |= score_epoch()
        if not state.refitting:
            state.history.append(logs)
        if self._board:
            rates = {
                "learning_rate": float(self.fitter.network.optimizer.learning_rate.numpy()),
                "texts_per_second": speed,
            }
            self._board.log_epoch(state.epoch, logs | rates, state.refitting)
        return logs

    def _validate(self) -> Blend:
        """The chief's verdict, so that all workers stop at the same epoch."""
        verdict = b""
        if self.devices.is_chief:
            blend = self.validation.blend(self.fitter.logits(self.state.average, self.validation.rows))
            verdict = json.dumps(asdict(blend)).encode()
        return Blend(**json.loads(self.devices.from_chief(verdict)))

    def _count_cut(self) -> int:
        corpus, network = self.data.corpus, self.fitter.network
        cut = corpus.cut
        if network.reads_sentences:
            cut = cut | corpus.map_rows(network.unread, np.arange(len(cut)))
        cut = cut[~self.data.invented]
        if cut.any():
            limits = length_limits(self.data.tokenizer, network)
            logger.warning(
                "%d of %d texts were cut at %s. Raise that setting to read more.", cut.sum(), len(cut), limits
            )
        return int(cut.sum())
