"""How far a run has come, and when it should stop."""

import io
import json
from dataclasses import asdict, dataclass, field

import numpy as np

from keras_mvn.training.blend import Blend

MIN_IMPROVEMENT = 0.001  # Of the best loss so far.
ARRAY_LISTS = ("variables", "average", "best_weights")


@dataclass
class RunState:
    """All that a resumed run needs. `epoch` counts the finished epochs of the phase, and `step` those steps since."""

    blend: Blend
    refitting: bool = False
    epoch: int = 0
    step: int = 0
    best_epoch: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    variables: list[np.ndarray] = field(default_factory=list)
    average: list[np.ndarray] = field(default_factory=list)
    best_weights: list[np.ndarray] = field(default_factory=list)

    def add_to_average(self, weights: list[np.ndarray], decay: float) -> None:
        """Takes over `weights`."""
        for now, average in zip(weights, self.average, strict=False):
            now *= 1 - decay
            now += decay * average
        self.average = weights

    def keep_if_best(self, blend: Blend) -> None:
        """Without validation rows there is no loss, and the latest epoch counts as the best."""
        if blend.loss is None or self.blend.loss is None or blend.loss < self.blend.loss:
            self.blend, self.best_epoch, self.best_weights = blend, self.epoch, self.average

    def epochs_without_gain(self) -> int:
        to_beat, waited = np.inf, 0
        for loss in (logs["val_loss"] for logs in self.history if "val_loss" in logs):
            to_beat, waited = (loss * (1 - MIN_IMPROVEMENT), 0) if loss < to_beat else (to_beat, waited + 1)
        return waited

    def to_bytes(self) -> bytes:
        fields = {**vars(self), "blend": asdict(self.blend)}
        arrays = {f"{name}.{index}": array for name in ARRAY_LISTS for index, array in enumerate(fields.pop(name))}
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, fields=json.dumps(fields), **arrays)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "RunState":
        with np.load(io.BytesIO(content)) as stored:
            fields = json.loads(stored["fields"].item())
            lists = {name: [stored[key] for key in stored if key.startswith(f"{name}.")] for name in ARRAY_LISTS}
        return cls(**{**fields, **lists, "blend": Blend(**fields["blend"])})
