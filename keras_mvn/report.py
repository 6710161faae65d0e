"""The summary of a training run, which is saved with the model."""

import base64
import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

# The weights of a format-1 blend, in their order.
FORMAT_1_CLASSIFIERS = ("network", "svm", "naive_bayes", "ridge")
MISSED_CLASSES_SHOWN = 5


@dataclass(frozen=True)
class EffortScores:
    """How the model did on the validation rows at one effort.

    Attributes:
        rows: How many there were.
        accuracy: How often the likeliest label was right.
        passed_on: The fraction of the texts that reached the encoder stage.
        precision_curve: For falling confidences, how many answers reached each, and how many of those were right.
            Unknown texts get no answer, and a text with several labels gets one for each.
    """

    rows: int
    accuracy: float
    passed_on: float
    precision_curve: list[tuple[float, int, int]] = field(repr=False)


@dataclass(frozen=True)
class TrainingReport:
    """The validation figures come from before any refit, and from rows that had not been trained on.

    Attributes:
        epochs, history: The best number of epochs, and each epoch's losses and accuracies.
        cross_fitted: Whether every row validated once, because they were too few to hold out just some.
        cut_texts: How many texts were too long to be read whole.
        blend: The weight of each classifier within its stage.
        effort: The model's default effort.
        efforts: The validation scores at each effort that the model tells apart. Without validation rows, they are
            those of any model that this one was continued from.
        missed: For each class whose validation rows were mostly missed, how many were found and how many there were.
        trained_on: The texts trained on, as `pack_fingerprints` gives them.
        labelled: In the same form, the texts that came with labels, whether they were trained or validated on.
    """

    training_rows: int
    validation_rows: int
    epochs: int
    refitted: bool
    cross_fitted: bool
    cut_texts: int
    history: list[dict[str, float]]
    multi_label: bool
    blend: dict[str, float]
    effort: str
    efforts: dict[str, EffortScores]
    missed: dict[str, tuple[int, int]]
    trained_on: str = field(repr=False)
    labelled: str = field(repr=False)

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Self:
        """Reads the JSON of a model file of any format."""
        fields = fields if "efforts" in fields else _from_format_1(fields)
        efforts = {
            effort: EffortScores(**scores | {"precision_curve": list(map(tuple, scores["precision_curve"]))})
            for effort, scores in fields["efforts"].items()
        }
        missed = {label: (found, rows) for label, (found, rows) in fields["missed"].items()}
        return replace(cls(**fields), efforts=efforts, missed=missed)

    def at(self, effort: str | None = None) -> EffortScores | None:
        """The validation scores at an effort, by default the model's own, or None if it had no validation rows."""
        return self.efforts.get(effort or self.effort) or self.efforts.get("fast")

    @property
    def validation_accuracy(self) -> float | None:
        """How often the likeliest label was right, at the default effort."""
        return scores.accuracy if (scores := self.at()) and self.validation_rows else None

    @property
    def fingerprints(self) -> np.ndarray:
        return np.frombuffer(base64.b64decode(self.trained_on), "<u4")

    @property
    def labelled_fingerprints(self) -> np.ndarray:
        return np.frombuffer(base64.b64decode(self.labelled), "<u4")

    def __str__(self) -> str:
        trained = f"Trained on {self.training_rows:,} rows for {self.epochs} epoch{'s' * (self.epochs > 1)}."
        trained = trained if self.training_rows else "Trained from the labels' names."
        if (accuracy := self.validation_accuracy) is None:
            kept = " It keeps the earlier model's confidence thresholds. `calibrate` renews them." * bool(self.efforts)
            return f"{trained} No rows were held out, so there is no validation score.{kept}"
        what = "accuracy of the likeliest label" if self.multi_label else "accuracy"
        low, high = wilson_interval(accuracy, self.validation_rows)
        how = ", by cross-fitting" if self.cross_fitted else ", before refitting with them" if self.refitted else ""
        score = f"{accuracy:.1%} (95% interval {low:.1%} to {high:.1%})"
        lines = [trained, f"Validation {what} {score} on {self.validation_rows:,} rows{how}."]
        if self.missed:
            named = [f"{label!r} ({found} of {rows} found)" for label, (found, rows) in self.missed.items()]
            more = f", and {len(named) - MISSED_CLASSES_SHOWN} more" * (len(named) > MISSED_CLASSES_SHOWN)
            lines.append(f"These classes are mostly missed: {', '.join(named[:MISSED_CLASSES_SHOWN])}{more}.")
        return "\n".join(lines)


def wilson_interval(accuracy: float, rows: int) -> tuple[float, float]:
    """Where the true accuracy lies, with 95% confidence."""
    spread = 1.96**2 / rows
    half_width = math.sqrt(spread * accuracy * (1 - accuracy) + spread**2 / 4)
    return (accuracy + spread / 2 - half_width) / (1 + spread), (accuracy + spread / 2 + half_width) / (1 + spread)


def pack_fingerprints(*parts: np.ndarray) -> str:
    """Four bytes of each: enough to keep a text out of a later model's validation rows."""
    return base64.b64encode(np.unique(np.concatenate([part.astype("<u4") for part in parts])).tobytes()).decode()


def _from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    fields = dict(fields)
    accuracy, curve = fields.pop("validation_accuracy"), fields.pop("precision_curve")
    curve = [] if fields["multi_label"] else curve  # It was that of each text's likeliest label only.
    scores = {"rows": fields["validation_rows"], "accuracy": accuracy, "passed_on": 0.0, "precision_curve": curve}
    efforts = {} if accuracy is None else {"fast": scores}
    blend = dict(zip(FORMAT_1_CLASSIFIERS, fields["blend"], strict=False))
    fields["labelled"] = fields["trained_on"]
    return fields | {"blend": blend, "effort": "fast", "efforts": efforts, "missed": {}, "cross_fitted": False}
