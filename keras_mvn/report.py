"""What a training run has to say for itself. It is saved with the model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TrainingReport:
    """`validation_accuracy` was measured before any refit, on rows that had not been trained on."""

    training_rows: int
    validation_rows: int
    validation_accuracy: float | None
    epochs: int
    refitted: bool
    cut_texts: int
    history: list[dict[str, float]]

    def __str__(self) -> str:
        trained = f"Trained on {self.training_rows:,} rows for {self.epochs} epoch{'s' * (self.epochs > 1)}."
        if self.validation_accuracy is None:
            return f"{trained} No rows were held out, so there is no validation score."
        when = ", before refitting with them" if self.refitted else ""
        return f"{trained}\nValidation accuracy {self.validation_accuracy:.1%} on {self.validation_rows:,} rows{when}."
