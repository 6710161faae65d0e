"""Keras Tuner's oracles, which propose the trials, with a common way to stop and to resume."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras_tuner
from keras_tuner import oracles

from keras_mvn.workflows.search.folder import write_json
from keras_mvn.workflows.search.plan import SearchPlan
from keras_mvn.workflows.search.space import draw

OBJECTIVE = "val_loss"


class _Bounded(keras_tuner.Oracle):
    """Proposes trials for as long as `may_go_on` allows, and survives being killed at any point."""

    may_go_on: Callable[[], bool]
    stopped = False

    def populate_space(self, trial_id: str) -> dict[str, Any]:
        proposal = super().populate_space(trial_id) if self.may_go_on() else {"status": "STOPPED"}
        self.stopped = proposal["status"] == "STOPPED"
        return proposal

    def is_done(self) -> bool:
        """Whether no trial is left, and every worker has been told so."""
        return not (self.tuner_ids or self._retry_queue) and (self.stopped or not self.may_go_on())

    def resume(self) -> None:
        if Path(self._get_oracle_fname()).exists():
            self.reload()
            # Keras Tuner's own list of unfinished trials can be a step behind its files of each trial.
            self._retry_queue = [name for name, trial in self.trials.items() if trial.status == "RUNNING"]

    def save(self) -> None:
        write_json(Path(self._get_oracle_fname()), self.get_state())

    def _save_trial(self, trial: Any) -> None:
        write_json(Path(self._get_trial_dir(trial.trial_id), "trial.json"), trial.get_state())


class _NeverRepeating(oracles.BayesianOptimizationOracle):
    """Training is deterministic, so a repeated trial would teach nothing."""

    def populate_space(self, trial_id: str) -> dict[str, Any]:
        proposal = super().populate_space(trial_id)
        return self._random_populate_space() if self._duplicate(proposal["values"] or {}) else proposal


class _Bayesian(_Bounded, _NeverRepeating): ...


class _Hyperband(_Bounded, oracles.HyperbandOracle): ...


class _Random(_Bounded, oracles.RandomSearchOracle): ...


def make_oracle(plan: SearchPlan, has_time: Callable[[], bool]) -> _Bounded:
    space = keras_tuner.HyperParameters()
    draw(plan.space, space)
    common = {
        "objective": keras_tuner.Objective(OBJECTIVE, "min"),
        "hyperparameters": space,
        "seed": plan.settings.seed + 1,  # Keras Tuner takes 0 for no seed.
        "max_consecutive_failed_trials": float("inf"),
    }
    oracle: _Bounded
    if plan.algorithm == "bayesian":
        # The stock values suit hundreds of exact scores. Here there are a few dozen noisy ones.
        oracle = _Bayesian(max_trials=None, num_initial_points=8, alpha=0.1, beta=1.0, **common)
    elif plan.algorithm == "hyperband":
        oracle = _Hyperband(max_epochs=plan.hyperband_epochs, hyperband_iterations=None, **common)
    else:
        oracle = _Random(max_trials=None, **common)
    oracle.verbose = 0
    # The base settings are a trial too, though not the oracle's: they may lie outside the space.
    oracle.may_go_on = lambda: len(oracle.trials) + 1 < plan.trials and has_time()
    return oracle
