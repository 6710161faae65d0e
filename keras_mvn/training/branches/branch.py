"""What a run asks of each of its branches."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from keras_mvn.training.blend import Logits, Signals, Stage
from keras_mvn.training.calibration import Outputs
from keras_mvn.training.job import Job
from keras_mvn.training.loop.checkpoints import Checkpoints


class Branch(ABC):
    """Named classifiers, or signals of familiarity, for a job's rows. Calibration gives each name a weight.

    Attributes:
        stage: The stage of the model that this branch belongs to.
        depends_on_network_settings: If not, the trials of a search share the branch.
    """

    stage: ClassVar[Stage] = "fast"
    depends_on_network_settings: ClassVar[bool] = False

    def __init__(self, job: Job, checkpoints: Checkpoints) -> None:
        self.job = job

    @classmethod
    @abstractmethod
    def is_used_by(cls, job: Job) -> bool: ...

    def fit(self, earlier: Sequence[Branch]) -> None:
        """Fits the training rows. The validation rows, and the branches fitted `earlier`, may guide this."""
        self.refit(self.job.rows.training)

    @abstractmethod
    def refit(self, rows: np.ndarray, is_final: bool = False) -> None:
        """Fits other rows, with the choices that `fit` made. `is_final` says that the model will keep this fit."""

    def logits(self, rows: np.ndarray) -> Logits:
        """Each classifier's logits for these rows, from the latest fit."""
        return {}

    def signals(self, rows: np.ndarray) -> Signals:
        """Any signals of how familiar these rows are, from the latest fit."""
        return {}

    def default_weights(self) -> dict[str, float]:
        """Each classifier's weight in the blend, unless validation rows say otherwise."""
        return {}

    @abstractmethod
    def parts(self, weights: Mapping[str, float]) -> dict[str, Any]:
        """The latest fit under these weights, as arguments of `TextModel`, or of `EncoderStage` for that stage."""

    def summary(self) -> dict[str, Any]:
        """Any fields of the training report that this branch knows."""
        return {}


def logits_of(branches: Iterable[Branch], rows: np.ndarray) -> Logits:
    return {name: logits for branch in branches if len(rows) for name, logits in branch.logits(rows).items()}


def outputs_of(branches: Sequence[Branch], rows: np.ndarray) -> Outputs:
    signals = {name: values for branch in branches if len(rows) for name, values in branch.signals(rows).items()}
    return Outputs(logits_of(branches, rows), signals)


def default_weights_of(branches: Iterable[Branch]) -> dict[str, float]:
    return {name: weight for branch in branches for name, weight in branch.default_weights().items()}
