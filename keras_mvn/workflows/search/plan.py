"""What a search is asked to do, checked before TensorFlow loads."""

import hashlib
import json
import math
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, get_args

from keras_mvn.cluster import has_workers
from keras_mvn.config import Algorithm, make_settings
from keras_mvn.data import Examples
from keras_mvn.data.labels import check_several_classes
from keras_mvn.errors import InputError
from keras_mvn.workflows.search.folder import SearchFolder
from keras_mvn.workflows.search.space import SpaceSource, read_space

Role = Literal["alone", "chief", "worker"]

DEFAULT_TRIALS = 20
HYPERBAND_EPOCHS = 9
TUNER_VARIABLES = ("KERASTUNER_ORACLE_IP", "KERASTUNER_ORACLE_PORT", "KERASTUNER_TUNER_ID")


class SearchPlan:
    """Takes the arguments of `tune`. The `minutes` run from the moment that it is made."""

    def __init__(
        self,
        settings: Mapping[str, Any],
        directory: str | Path,
        trials: int | None = None,
        minutes: float | None = None,
        algorithm: Algorithm = "bayesian",
        space: SpaceSource = None,
    ) -> None:
        if trials is not None and trials < 1:
            raise InputError(f"`trials` must be at least 1, got {trials}.")
        if minutes is not None and not 0 < minutes < math.inf:
            raise InputError(f"`minutes` must be a number above 0, got {minutes}.")
        if algorithm not in get_args(Algorithm):
            raise InputError(f"`algorithm` must be one of {', '.join(get_args(Algorithm))}, got {algorithm!r}.")
        self.deadline = time.monotonic() + 60 * (minutes or math.inf)
        self.trials = trials or (math.inf if minutes else DEFAULT_TRIALS)
        self.algorithm = algorithm
        self.settings = make_settings({**settings, "checkpoint": None})  # The folder is what a search resumes from.
        if has_workers(self.settings.strategy):
            raise InputError(
                "A search gives each machine trials of its own, and does not use TF_CONFIG. Unset it, and start a "
                "chief and workers with the KERASTUNER_ variables, as docs/tuning.md shows."
            )
        self.space = read_space(space, self.settings.model, bool(self.settings.encoder))
        self.hyperband_epochs = self.settings.epochs or HYPERBAND_EPOCHS
        self.role = _role()
        self.folder = SearchFolder(Path(directory))

    def check_data(self, examples: Examples, validation: Examples | None) -> dict[str, Any]:
        """Refuses a folder that holds another search. Returns what tells this search from others."""
        check_several_classes(examples.classes)
        identity = {
            "data": [_digest(source) for source in (examples, validation) if source is not None],
            "settings": self.settings.of_model(),
            "space": {name: vars(values) for name, values in self.space.items()},
            "algorithm": self.algorithm,
        }
        self.folder.check(identity)
        return identity


def _role() -> Role:
    """This process's part in Keras Tuner's distributed mode."""
    if TUNER_VARIABLES[0] not in os.environ:
        return "alone"
    if not all(map(os.environ.get, TUNER_VARIABLES)):
        raise InputError(f"A search on several workers needs all of {', '.join(TUNER_VARIABLES)}.")
    return "chief" if "chief" in os.environ["KERASTUNER_TUNER_ID"] else "worker"


def _digest(examples: Examples) -> str:
    digest = hashlib.sha256(repr(examples.classes.tolist()).encode())
    if examples.split:
        digest.update(examples.split.keys.tobytes())
    for chunk in examples.chunks():
        digest.update(json.dumps([list(chunk.texts), chunk.labels.tolist(), chunk.weights.tolist()]).encode())
    return digest.hexdigest()
