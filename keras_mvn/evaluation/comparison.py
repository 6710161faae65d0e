"""Whether a model is worse than another on the same rows, overall or in any class."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import bdtr

from keras_mvn.data.labels import class_positions
from keras_mvn.evaluation.outcomes import Outcomes

# The chance of calling an equal model worse. Half goes to the overall test, and half is shared among the classes.
FALSE_ALARMS = 0.05


@dataclass(frozen=True)
class Change:
    """The recall of a class, or the accuracy overall, before and after.

    `p_value` is that of a one-sided sign test on the rows that were `lost` or `gained`.
    """

    label: Any
    rows: int
    before: float
    after: float
    lost: int
    gained: int
    p_value: float
    worse: bool


@dataclass(frozen=True)
class Comparison:
    overall: Change
    classes: list[Change]
    worse: bool


def compare_outcomes(new: Outcomes, old: Outcomes) -> Comparison:
    before, after = (np.mean(outcomes.mistakes == 0) for outcomes in (old, new))
    lost, gained = int((new.mistakes > old.mistakes).sum()), int((new.mistakes < old.mistakes).sum())
    overall = _change(None, len(new.mistakes), before, after, lost, gained, FALSE_ALARMS / 2)

    present = np.unique(new.truth.indices)
    labels = [new.labels[place] for place in present]
    now, then = new.hits[:, present], old.hits[:, class_positions(labels, np.array(old.labels, object))]
    counts = (matrix.getnnz(axis=0) for matrix in (new.truth[:, present], then, now, now.multiply(then)))
    level = FALSE_ALARMS / 2 / max(len(labels), 1)
    classes = [
        _change(label, rows, earlier / rows, later / rows, earlier - both, later - both, level)
        for label, rows, earlier, later, both in zip(labels, *counts, strict=True)
    ]
    return Comparison(overall, classes, any(change.worse for change in (overall, *classes)))


def _change(label: Any, rows: int, before: float, after: float, lost: int, gained: int, level: float) -> Change:
    p_value = float(bdtr(gained, int(lost + gained), 0.5))
    return Change(label, int(rows), float(before), float(after), int(lost), int(gained), p_value, p_value <= level)
