"""A distillation from start to finish."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_mvn.config import make_settings
from keras_mvn.data import Examples, ReadOptions, as_examples, as_held_out
from keras_mvn.data.labels import class_positions
from keras_mvn.data.unlabelled import unlabelled_texts
from keras_mvn.errors import InputError
from keras_mvn.trained import Trained
from keras_mvn.workflows.distillation.teacher import CachedTeacher

if TYPE_CHECKING:
    from keras_mvn.classifier import TextClassifier

logger = logging.getLogger(__name__)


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
        teacher: Any trained classifier. It answers at full effort.
        unlabelled: More texts, or the path of a file of them, which is read with `options`.
        student: A classifier with the settings to use; by default, the defaults with the effort `fast`.
        copies: Altered copies of each text. By default up to 4, as far as needed for 50,000 texts in all.
        cache: The folder for the teacher's answers; by default `~/.cache/keras-mvn/teachers`.

    Returns:
        The student, and its accuracy beside the teacher's and that of the same model trained without a teacher.
    """
    params, trained = student.get_params() if student else {}, teacher.trained
    settings = make_settings(params | {"effort": params.get("effort") or ("full" if params.get("encoder") else "fast")})
    examples = as_examples(texts, labels, remembered_text_columns=teacher.text_columns_)
    held_out = as_held_out(validation, examples.text_columns)
    if len(lacking := examples.classes[class_positions(examples.classes, trained.classes) < 0]):
        raise InputError(f"The teacher lacks the label {lacking.tolist()[0]!r}. Train it on this data first.")
    if copies is not None and copies < 0:
        raise InputError(f"`copies` must be at least 0, got {copies}.")
    more = unlabelled_texts(unlabelled, options, examples.text_columns)
    teach = CachedTeacher(teacher, Path(cache) if cache else settings.cache)
    from keras_mvn.training.run import run
    from keras_mvn.workflows.distillation.student import taught_job, untaught_job, without_unlabelled
    from keras_mvn.workflows.fitting import announced

    job, answers = untaught_job(trained, examples, held_out, more, settings), {}
    held = job.rows.validation
    if len(held):
        logger.info("Training without the teacher, for comparison.")
        answers["teacher"] = teach(job.rows.texts.at(held))
        answers["undistilled"] = run(without_unlabelled(job), only_score=True).calibration.probabilities
    logger.info("Asking the teacher, and training the student.")
    result = run(announced(taught_job(job, teach, copies)))
    if len(held):
        answers["student"] = result.calibration.probabilities
    accuracies = {name: float(np.mean(job.rows.targets[held, found.argmax(axis=1)])) for name, found in answers.items()}
    return Distillation(type(teacher)(**params).adopt(result.trained, examples.text_columns), len(held), accuracies)


def self_train(
    classifier: "TextClassifier", examples: Examples, validation: Examples | None, unlabelled: Any
) -> Trained:
    """Trains with `classifier`'s settings, and distils that model into another of its kind."""
    params, more = classifier.get_params(), unlabelled_texts(unlabelled, None, examples.text_columns)
    from keras_mvn.training.run import run
    from keras_mvn.workflows.distillation.student import taught_job, untaught_job
    from keras_mvn.workflows.fitting import announced

    # Without a refit, the teacher's validation rows can validate the student too.
    teacher = type(classifier)(**params | {"refit": False, "checkpoint": None}).fit(examples, validation=validation)
    logger.info("Labelling the unlabelled texts with that model, and training again.")
    job = untaught_job(teacher.trained, examples, validation, more, make_settings(params))
    teach = CachedTeacher(teacher, job.settings.cache)
    return run(announced(taught_job(job, teach, copies=None))).trained
