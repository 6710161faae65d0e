"""The result of a training run."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from keras_mvn.report import TrainingReport

if TYPE_CHECKING:
    from keras_mvn.models import TextModel


@dataclass(frozen=True)
class Trained:
    """The model's outputs are in the order of `classes`."""

    model: TextModel
    classes: np.ndarray
    report: TrainingReport
