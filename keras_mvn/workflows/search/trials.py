"""Trains and scores trials on data that is prepared once."""

import gc
import logging
import os
import time
from dataclasses import replace
from typing import Any

import numpy as np

from keras_mvn.config import Settings, make_settings
from keras_mvn.data import Examples
from keras_mvn.errors import InputError
from keras_mvn.models import check_memory
from keras_mvn.trained import Trained
from keras_mvn.training.board import check_log_folder, log_trial
from keras_mvn.training.devices import choose_devices
from keras_mvn.training.graphs import releasing_graphs
from keras_mvn.training.preparation import prepare
from keras_mvn.training.state import RunState
from keras_mvn.training.trainer import Trainer, refits
from keras_mvn.training.validation import Validation
from keras_mvn.workflows.search.folder import BASE_TRIAL, TrialResult
from keras_mvn.workflows.search.plan import SearchPlan

logger = logging.getLogger(__name__)


class Trials:
    def __init__(self, plan: SearchPlan, examples: Examples, validation: Examples | None) -> None:
        self.plan, self._folder, started = plan, plan.folder, time.monotonic()
        if plan.settings.log_dir:
            check_log_folder(plan.settings.log_dir)
        self._devices = choose_devices(plan.settings)
        data, self._base = prepare(examples, validation, plan.settings)
        self.data = data.with_label_names()
        if not len(self.data.validation_rows):
            raise InputError("No rows are held out to compare trials on. Raise `validation_share`, or give validation.")
        sizes = self.data.labelled_rows, self.data.num_classes, len(self.data.validation_rows)
        logger.info("Searching on %d rows of %d classes, validating on %d.", *sizes)
        self._validation = Validation(self.data, self._base)
        self._validation.ngrams.result()  # Waited for, as its time stands for that of the final fit.
        self._preparing_seconds = time.monotonic() - started

    def run(self, number: int, changes: dict[str, Any]) -> TrialResult:
        """Trains the trial and records it in the folder, unless it is there already."""
        if finished := self._folder.result(number):
            return finished
        started, weights = time.monotonic(), None
        result = TrialResult(number, changes, 0, os.environ.get("KERASTUNER_TUNER_ID", ""))
        try:
            with releasing_graphs():
                result, weights = self._train(result)
        except Exception as error:  # Whatever one choice of settings runs into, the next may not.
            message = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            result = replace(result, error=" ".join(message.split()))
        gc.collect()  # A network and its traced graphs refer to each other.
        result = replace(result, seconds=round(time.monotonic() - started, 1))
        self._folder.add(result, weights)
        logger.info("%s", result)
        return result

    def _train(self, result: TrialResult) -> tuple[TrialResult, bytes]:
        settings, changes = self._settings(result), dict(result.changes)
        check_memory(settings, self.data.num_classes, float(np.quantile(self.data.corpus.lengths, 0.95)))
        started = time.monotonic()
        trainer = Trainer(self.data, settings, self._devices, self._validation)

        def out_of_time() -> bool:
            spent, epochs = time.monotonic() - started, trainer.state.epoch
            if result.number == BASE_TRIAL or self._has_time(spent / epochs, spent):
                return False
            changes["epochs"] = epochs  # So that `train` stops where this trial did.
            return True

        blend = trainer.select(out_of_time)
        if blend.loss is None or blend.accuracy is None or not np.isfinite(blend.loss):
            raise InputError("The validation loss is not finite. Lower `learning_rate`.")
        scores = {"val_loss": blend.loss, "val_accuracy": blend.accuracy}
        if settings.log_dir:
            log_trial(settings.log_dir, self.searched_values(result), scores)
        state = replace(trainer.state, variables=[], average=[])
        result = replace(
            result, changes=changes, val_loss=blend.loss, val_accuracy=blend.accuracy, best_epoch=state.best_epoch
        )
        return result, state.to_bytes()

    def finish(self, best: TrialResult) -> Trained:
        """Goes on from the trial's kept weights as `train` would."""
        trainer = Trainer(self.data, self._settings(best), self._devices, self._validation)
        try:
            trainer.state = RunState.from_bytes(self._folder.weights_of(best).read_bytes())
        except FileNotFoundError:
            trainer.select()
        return trainer.finish()

    def searched_values(self, result: TrialResult) -> dict[str, Any]:
        """The trial's value of each setting in the space."""
        return {name: result.changes.get(name, getattr(self._base, name)) for name in self.plan.space}

    def has_time_for_another(self) -> bool:
        quickest = min((result.seconds for result in self._folder.results() if not result.error), default=0)
        return self._has_time(quickest, quickest)

    def _has_time(self, seconds: float, trial_seconds: float) -> bool:
        """Whether, after `seconds` more, either the best trial or one of `trial_seconds` could be finished in time."""
        # A refit is no longer than its trial. Fitting the n-grams again and saving take about as long as preparing.
        longest = max([trial_seconds, *(best.seconds for best in self._folder.results()[:1])])
        finishing = self._preparing_seconds + longest * refits(self.data, self._base)
        return time.monotonic() + seconds + finishing < self.plan.deadline

    def _settings(self, result: TrialResult) -> Settings:
        logs = self._base.log_dir and self._base.log_dir / self._folder.path.resolve().name / f"trial-{result.number}"
        return make_settings({**self._base.model_dump(), **result.changes, "log_dir": logs})
