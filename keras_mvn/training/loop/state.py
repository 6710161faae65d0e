"""How far a network's training has come, and when it should stop."""

import io
import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from keras_mvn.models.network import Weights

MIN_IMPROVEMENT = 0.001  # As a fraction of the best loss so far.


@dataclass
class RunState:
    """All that a resumed run needs. A network trains until its validation loss stops falling, and may be refitted.

    Attributes:
        is_selected, refitting: Whether the first phase has ended, and whether the second has begun.
        epoch, step: The finished epochs of the phase, and the steps since.
        best_epoch, best_weights, best_scores: Those of the first phase's lowest validation loss.
        average: The running average of the weights.
        snapshot: The fitter's state when the last checkpoint was written.
    """

    is_selected: bool = False
    refitting: bool = False
    epoch: int = 0
    step: int = 0
    best_epoch: int = 0
    best_weights: Weights = field(default_factory=dict)
    best_scores: dict[str, float] = field(default_factory=dict)
    history: list[dict[str, float]] = field(default_factory=list)
    average: Weights = field(default_factory=dict)
    snapshot: list[np.ndarray] = field(default_factory=list)

    def add_to_average(self, weights: Weights, decay: float) -> None:
        """Changes `weights` in place, and keeps them as the new average."""
        for name, average in self.average.items():
            weights[name] *= 1 - decay
            weights[name] += decay * average
        self.average = weights

    def keep_if_best(self, scores: dict[str, float]) -> None:
        """Until there are validation scores, the latest epoch counts as the best."""
        if not self.best_scores or scores["val_loss"] < self.best_scores["val_loss"]:
            self.best_scores, self.best_epoch, self.best_weights = scores, self.epoch, self.average

    def epochs_without_gain(self) -> int:
        to_beat, waited = np.inf, 0
        for loss in (logs["val_loss"] for logs in self.history if "val_loss" in logs):
            to_beat, waited = (loss * (1 - MIN_IMPROVEMENT), 0) if loss < to_beat else (to_beat, waited + 1)
        return waited


def pack_states(states: dict[str, RunState]) -> bytes:
    """A NumPy archive of the arrays, with a JSON outline that refers to them."""
    arrays: list[np.ndarray] = []

    def refer(array: np.ndarray) -> dict[str, str]:
        arrays.append(array)
        return {"array": f"arr_{len(arrays) - 1}"}

    outline, buffer = json.dumps({name: vars(state) for name, state in states.items()}, default=refer), io.BytesIO()
    np.savez(buffer, *arrays, allow_pickle=False, outline=outline)
    return buffer.getvalue()


def unpack_states(content: bytes) -> dict[str, RunState]:
    with np.load(io.BytesIO(content)) as stored:

        def look_up(entry: dict[str, Any]) -> Any:
            return stored[entry["array"]] if "array" in entry else entry

        outline = json.loads(stored["outline"].item(), object_hook=look_up)
    return {name: RunState(**fields) for name, fields in outline.items()}
