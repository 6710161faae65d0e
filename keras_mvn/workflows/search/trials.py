"""Trains and scores trials on data that is prepared once."""

import gc
import logging
import os
import time
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from keras_mvn.config import Settings, make_settings
from keras_mvn.data import Examples
from keras_mvn.errors import InputError
from keras_mvn.models import check_memory
from keras_mvn.trained import Trained
from keras_mvn.training.branches.branch import Branch
from keras_mvn.training.job import Job
from keras_mvn.training.loop.board import check_log_folder, log_trial
from keras_mvn.training.loop.checkpoints import Checkpoints
from keras_mvn.training.loop.state import pack_states, unpack_states
from keras_mvn.training.run import run
from keras_mvn.workflows.fitting import announced, fresh_job
from keras_mvn.workflows.search.folder import TrialResult
from keras_mvn.workflows.search.plan import SearchPlan

logger = logging.getLogger(__name__)

SECONDS_TO_SAVE = 10  # For the winner's file, the table and the plot.


class Trials:
    """All trials share the rows, the starting points and the branches that no searched setting changes."""

    def __init__(self, plan: SearchPlan, examples: Examples, validation: Examples | None) -> None:
        self.plan, self._folder = plan, plan.folder
        if plan.settings.log_dir:
            check_log_folder(plan.settings.log_dir)
        self._job = announced(fresh_job(examples, validation, plan.settings))
        if not len(self._job.rows.validation):
            raise InputError("No rows are held out to compare trials on. Raise `validation_share`, or give validation.")
        self._shared: list[Branch] = []

    def run(self, number: int, changes: dict[str, Any]) -> TrialResult:
        """Trains the trial and records it in the folder, unless it is there already."""
        if finished := self._folder.result(number):
            return finished
        started, weights = time.monotonic(), None
        result = TrialResult(number, changes, 0, os.environ.get("KERASTUNER_TUNER_ID", ""))
        try:
            result, weights = self._train(result)
        except Exception as error:  # Whatever one choice of settings runs into, the next may not.
            message = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            result = replace(result, error=" ".join(message.split()))
        gc.collect()  # A network and its traced graphs refer to each other.
        result = replace(result, seconds=round(time.monotonic() - started, 1))
        self._folder.add(result, weights)
        logger.info("%s", result)
        return result

    def _train(self, trial: TrialResult) -> tuple[TrialResult, bytes]:
        job, started, was_cut = self._job_of(trial), time.monotonic(), False
        check_memory(job.settings, job.rows.num_classes, float(np.quantile(job.corpus.lengths, 0.95)))
        best_seconds, folds = self._seconds_of_best(), len(job.rows.folds)

        def is_out_of_time() -> bool:
            nonlocal was_cut
            spent = time.monotonic() - started  # Each fold that is still to come takes as long again, at most.
            was_cut = was_cut or not self._has_time(spent * folds, max(spent * (1 + folds), best_seconds))
            return was_cut

        checkpoints = Checkpoints(job)
        timed = replace(job, is_out_of_time=is_out_of_time)
        result = run(timed, only_score=True, shared=self._shared, checkpoints=checkpoints)
        self._shared = [branch for branch in result.branches if not branch.depends_on_network_settings]
        loss, efforts = result.calibration.loss, result.calibration.efforts
        if loss is None or not np.isfinite(loss):
            raise InputError("The validation loss is not finite. Lower `learning_rate`.")
        accuracy, state = efforts.get(job.effort, efforts["fast"]).accuracy, list(checkpoints.states.values())[-1]
        if job.settings.log_dir:
            log_trial(job.settings.log_dir, self.searched_values(trial), {"val_loss": loss, "val_accuracy": accuracy})
        # With the epochs that it had, `train` stops where a trial did that the clock cut short.
        changes = trial.changes | ({"epochs": state.epoch} if was_cut else {})
        trial = replace(trial, changes=changes, val_loss=loss, val_accuracy=accuracy, best_epoch=state.best_epoch)
        return trial, pack_states(checkpoints.states)

    def finish(self, best: TrialResult) -> tuple[Trained, dict[str, Any]]:
        """Goes on from the trial's kept weights as `train` would. Also gives the settings that differ from the base."""
        if self._job.refits and time.monotonic() + best.seconds > self.plan.deadline:
            logger.info("No time is left to refit the best trial on all rows.")
            best = replace(best, changes=best.changes | {"refit": False})
        job, kept = self._job_of(best), self._folder.weights_of(best)
        states = unpack_states(kept.read_bytes()) if kept.exists() else None
        return run(job, shared=self._shared, checkpoints=Checkpoints(job, states)).trained, best.changes

    def searched_values(self, result: TrialResult) -> dict[str, Any]:
        """The trial's value of each setting in the space."""
        job = self._job
        schedule = (job.tuned_encoder or job.reader).schedule(job.settings, job.rows)
        values = job.settings.model_dump() | asdict(schedule) | result.changes
        return {name: values[name] for name in self.plan.space}

    def has_time_for_another(self) -> bool:
        quickest = min((result.seconds for result in self._folder.results() if not result.error), default=0)
        return self._has_time(quickest, self._seconds_of_best())

    def _seconds_of_best(self) -> float:
        return max((best.seconds for best in self._folder.results()[:1]), default=0)

    def _has_time(self, seconds: float, winners_seconds: float) -> bool:
        """Whether a winner could still be finished in time after `seconds` more. A refit takes about a trial."""
        return time.monotonic() + seconds + winners_seconds * self._job.refits + SECONDS_TO_SAVE < self.plan.deadline

    def _job_of(self, trial: TrialResult) -> Job:
        base: Settings = self._job.settings
        logs = base.log_dir and base.log_dir / self._folder.path.resolve().name / f"trial-{trial.number}"
        return replace(self._job, settings=make_settings({**base.model_dump(), **trial.changes, "log_dir": logs}))
