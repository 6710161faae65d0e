"""What a training run has to say for itself. It is saved with the model."""

import base64
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class TrainingReport:
    """The validation figures were measured before any refit, on rows that had not been trained on.

    Attributes:
        validation_accuracy: How often the likeliest label was right.
        precision_curve: For falling confidences, how many validation rows reached each, and how many were right.
        blend: The weights of the network and of the n-gram branch's classifiers.
        trained_on: The texts trained on, as `pack_fingerprints` gives them.
    """

    training_rows: int
    validation_rows: int
    validation_accuracy: float | None
    epochs: int
    refitted: bool
    cut_texts: int
    history: list[dict[str, float]]
    multi_label: bool
    blend: tuple[float, ...]
    precision_curve: list[tuple[float, int, int]] = field(repr=False)
    trained_on: str = field(repr=False)

    def __str__(self) -> str:
        trained = f"Trained on {self.training_rows:,} rows for {self.epochs} epoch{'s' * (self.epochs > 1)}."
        if self.validation_accuracy is None:
            return f"{trained} No rows were held out, so there is no validation score."
        what = "accuracy of the likeliest label" if self.multi_label else "accuracy"
        when = ", before refitting with them" if self.refitted else ""
        return f"{trained}\nValidation {what} {self.validation_accuracy:.1%} on {self.validation_rows:,} rows{when}."

    @property
    def fingerprints(self) -> np.ndarray:
        return np.frombuffer(base64.b64decode(self.trained_on), "<u4")

    def has_seen(self, fingerprints: np.ndarray) -> np.ndarray:
        return np.isin(fingerprints.astype("<u4"), self.fingerprints)


def pack_fingerprints(*parts: np.ndarray) -> str:
    """Four bytes of each: enough to keep a text out of a later model's validation rows."""
    return base64.b64encode(np.unique(np.concatenate([part.astype("<u4") for part in parts])).tobytes()).decode()
