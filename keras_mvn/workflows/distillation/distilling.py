"""A distillation from start to finish."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_mvn.config import make_settings
from keras_mvn.data import Examples, ReadOptions, Table, as_examples, as_held_out, as_texts, open_table
from keras_mvn.data.columns import choose_text_columns, joined_texts
from keras_mvn.data.labels import class_positions
from keras_mvn.data.table import BLOCK_ROWS
from keras_mvn.errors import InputError
from keras_mvn.workflows.distillation.augmentation import Alterer
from keras_mvn.workflows.distillation.teacher import CachedTeacher, usual_cache

if TYPE_CHECKING:
    from keras_mvn.classifier import TextClassifier
    from keras_mvn.training.training_data import TrainingData

logger = logging.getLogger(__name__)

TextChunks = Callable[[], Iterator[list[str]]]

# Altered copies bring the texts up to about this many.
ENOUGH_TEXTS, MOST_COPIES = 50_000, 4
TEACHERS_SHARE = 0.5  # Of a labelled row's target.


@dataclass(frozen=True)
class Distillation:
    """`accuracies` are the teacher's, the student's and the undistilled model's, on rows that none trained on."""

    student: "TextClassifier"
    validation_rows: int
    accuracies: dict[str, float]

    def __str__(self) -> str:
        if not self.accuracies:
            return (
                "No held-out row is new to the teacher, so nothing was scored. Pass --validation to compare the models."
            )
        scores = ", ".join(f"{name} {accuracy:.1%}" for name, accuracy in self.accuracies.items())
        no_gain = self.accuracies["student"] <= self.accuracies["undistilled"]
        advice = "\nThe student gained nothing on these rows. More unlabelled texts, or a stronger teacher, may help."
        return f"Accuracy on {self.validation_rows:,} rows that none had trained on: {scores}.{advice * no_gain}"


def distill(
    teacher: "TextClassifier",
    texts: Any,
    labels: Any = None,
    *,
    unlabelled: Any = None,
    validation: Any = None,
    student: "TextClassifier | None" = None,
    copies: int | None = None,
    cache: str | Path | None = None,
    options: ReadOptions | None = None,
) -> Distillation:
    """Trains a new classifier on labelled data, given as to `TextClassifier.fit`, and on the teacher's probabilities.

    Args:
        unlabelled: More texts, or the path of a file of them, which is read with `options`.
        student: A classifier with the settings to use; by default, the defaults.
        copies: Altered copies of each text. By default up to 4, as far as needed for 50,000 texts in all.
        cache: The folder for the teacher's answers; by default `~/.cache/keras-mvn/teachers`.
    """
    params, trained = student.get_params() if student else {}, teacher.trained
    settings, examples, held_out = make_settings(params), as_examples(texts, labels), as_held_out(validation)
    if len(lacking := examples.classes[class_positions(examples.classes, trained.classes) < 0]):
        raise InputError(f"The teacher lacks the label {lacking.tolist()[0]!r}. Train it on this data first.")
    if copies is not None and copies < 0:
        raise InputError(f"`copies` must be at least 0, got {copies}.")
    if copies and settings.encoder:
        raise InputError("A student with an encoder has no token vectors to alter copies by. Leave out `copies`.")
    more = unlabelled_texts(unlabelled, options, examples.text_columns)
    teach = CachedTeacher(teacher, Path(cache or usual_cache()))
    from keras_mvn.training.devices import choose_devices
    from keras_mvn.training.graphs import releasing_graphs
    from keras_mvn.training.preparation import prepare
    from keras_mvn.training.trainer import Trainer

    devices = choose_devices(settings)
    plain, settings = prepare(examples, held_out, settings, teacher=trained, unlabelled=more())
    data, accuracies = _taught(plain, examples, more, teach, copies, settings.seed), {}
    held = data.validation_rows

    def accuracy(probabilities: np.ndarray) -> float:
        return float(plain.targets[held, probabilities.argmax(axis=1)].mean())

    with devices.reporting_lost_workers(), releasing_graphs():
        if len(held):
            logger.info("Training without the teacher, for comparison.")
            unrecorded = settings.model_copy(update={"checkpoint": None, "log_dir": None})
            undistilled = Trainer(replace(plain, teacher=None), unrecorded, devices)
            undistilled.select()
            source, first = (held_out, len(examples)) if held_out else (examples, 0)
            accuracies["teacher"] = accuracy(teach(source.texts_at((held - first).tolist())))
            accuracies["undistilled"] = accuracy(undistilled.validation_probabilities())
        logger.info("Training the student on %d texts.", len(data.training_rows))
        trainer = Trainer(data, settings, devices)
        if (blend := trainer.select()).precision_curve:
            accuracies["student"] = blend.precision_curve[-1][2] / len(held)
        elif blend.accuracy is not None:
            accuracies["student"] = blend.accuracy
        return Distillation(
            type(teacher)(**params).adopt(trainer.finish(), examples.text_columns), len(held), accuracies
        )


def unlabelled_texts(source: Any, options: ReadOptions | None, text_columns: tuple[str, ...]) -> TextChunks:
    if not isinstance(source, str | Path | Table):
        texts = [] if source is None else as_texts(source)
        return lambda: (texts[start : start + BLOCK_ROWS] for start in range(0, len(texts), BLOCK_ROWS))
    table = (
        source
        if isinstance(source, Table)
        else open_table(source, options or ReadOptions(), remembered_text_columns=text_columns)
    )
    positions = choose_text_columns(table, options.text_columns if options else (), None, text_columns)
    return lambda: (joined_texts(table, block, positions) for block in table.blocks())


def _taught(
    data: "TrainingData", examples: Examples, more: TextChunks, teach: CachedTeacher, copies: int | None, seed: int
) -> "TrainingData":
    from scipy import sparse

    from keras_mvn.training.training_data import as_targets

    is_trained_on = np.isin(np.arange(len(data.labels)), data.training_rows)

    def labelled() -> Iterator[list[str]]:
        kept = iter(is_trained_on)
        return filter(None, (list(compress(texts, kept)) for texts in examples.text_chunks()))

    answers = sparse.vstack([as_targets(teach(texts)) for texts in labelled()])
    placed = sparse.identity(len(data.labels), np.float32, "csc")[:, data.training_rows]
    mixed = data.targets + TEACHERS_SHARE * placed @ (answers - data.targets[data.training_rows])
    data = replace(data, targets=mixed.tocsr()).taught(more(), teach, invented=False)

    if copies is None:
        copies = min(round(ENOUGH_TEXTS / len(data.training_rows)) - 1, MOST_COPIES)
    if copies <= 0 or data.reader.vectors is None:
        return data
    alter = Alterer(data.tokenizer.get_vocabulary(), data.reader.vectors, seed)
    originals = (texts for _ in range(copies) for texts in chain(labelled(), more()))
    return data.taught((alter(_unheld(texts, data)) for texts in originals), teach, invented=True)


def _unheld(texts: list[str], data: "TrainingData") -> list[str]:
    from keras_mvn.text.survey import fingerprint_texts

    return list(compress(texts, ~data.is_held_out(fingerprint_texts([texts]))))
