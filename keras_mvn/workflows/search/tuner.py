"""Runs the oracle's trials: all in this process, or as the chief or a worker of Keras Tuner's distributed mode."""

import logging
import time
from concurrent.futures import Future
from threading import Thread
from typing import Any

from keras_tuner.engine.base_tuner import BaseTuner

from keras_mvn.errors import InputError
from keras_mvn.workflows.search.folder import BASE_TRIAL
from keras_mvn.workflows.search.oracles import OBJECTIVE, make_oracle
from keras_mvn.workflows.search.space import draw
from keras_mvn.workflows.search.trials import Trials

logger = logging.getLogger(__name__)

POLLING_SECONDS = 0.2


class Tuner(BaseTuner):
    def __init__(self, trials: Trials) -> None:
        self._trials, self._plan = trials, trials.plan
        oracle = make_oracle(self._plan, trials.has_time_for_another)
        super().__init__(oracle, directory=str(self._plan.folder.state), project_name="oracle")

    def save(self) -> None:
        """The oracle saves itself, and a tuner has no state of its own."""

    def search(self) -> None:
        if self._plan.role == "worker":
            logger.info("Asking the chief for trials.")
            self._run_proposals()
            return
        self.oracle.resume()
        if finished := len(self._plan.folder.results()):
            logger.info("Resuming after %d finished trials.", finished)
        if self._plan.role == "chief":
            self._lead()
        else:
            self._trials.run(BASE_TRIAL, {})
            self._run_proposals()

    def _lead(self) -> None:
        """Serves the oracle from a thread, so as to train the base settings meanwhile, and to keep the deadline."""
        serving: Future[None] = Future()

        def serve() -> None:
            try:
                serving.set_result(BaseTuner.search(self))
            except RuntimeError as error:
                serving.set_exception(InputError(f"Cannot serve the workers: {error}"))

        Thread(target=serve, daemon=True).start()
        self._trials.run(BASE_TRIAL, {})
        logger.info("Waiting for the workers' trials.")
        while not (serving.done() or self.oracle.is_done() or time.monotonic() > self._plan.deadline):
            time.sleep(POLLING_SECONDS)
        if serving.done():
            serving.result()

    def _run_proposals(self) -> None:
        # Unlike the stock loop, this lets a full disk end the search, and prints no traceback for a failed trial.
        while (trial := self.oracle.create_trial(self.tuner_id)).status != "STOPPED":
            if trial.status == "IDLE":
                time.sleep(POLLING_SECONDS)
                continue
            result = self._trials.run(int(trial.trial_id) + 1, self._changes(trial.hyperparameters))
            if not result.error:
                self.oracle.update_trial(trial.trial_id, {OBJECTIVE: result.val_loss})
            trial.status = "FAILED" if result.error else "COMPLETED"
            self.oracle.end_trial(trial)

    def _changes(self, hp: Any) -> dict[str, Any]:
        changes = draw(self._plan.space, hp)
        # Hyperband's last round trains in full. A promoted trial starts afresh, so no weights are kept for it.
        if self._plan.algorithm == "hyperband" and (epochs := hp.get("tuner/epochs")) < self._plan.hyperband_epochs:
            changes["epochs"] = min(epochs, changes.get("epochs", epochs))
        return changes
