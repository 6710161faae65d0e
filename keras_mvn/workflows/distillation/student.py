"""The job of a student: the labelled rows, more texts and altered copies, with a teacher's answers as their targets."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
from scipy import sparse

from keras_mvn.config import Settings
from keras_mvn.data import Examples
from keras_mvn.trained import Trained
from keras_mvn.training.holding_out import is_new, validation_share, with_validation
from keras_mvn.training.job import Job
from keras_mvn.training.preparation import prepare
from keras_mvn.training.readers import TableReader
from keras_mvn.training.rows import Origin, Rows, as_targets, likeliest
from keras_mvn.workflows.distillation.augmentation import Alterer

Teach = Callable[[list[str]], np.ndarray]

# Altered copies bring the texts up to about this many.
ENOUGH_TEXTS, MOST_COPIES = 50_000, 4
TEACHERS_PART = 0.5  # Of a labelled row's target.


def untaught_job(
    teacher: Trained,
    examples: Examples,
    validation: Examples | None,
    unlabelled: Iterable[list[str]],
    settings: Settings,
) -> Job:
    """It validates on rows that the teacher never trained on. Its unlabelled rows have no targets yet."""
    job = prepare(examples, validation, settings, unlabelled=unlabelled, earlier=teacher)
    labelled = job.rows.of_origin(job.rows.training, Origin.LABELLED)
    # Usually only the teacher's own validation rows are new to it, and then all of them are needed.
    wanted = 1.1 * validation_share(job.rows, settings) * len(labelled)
    share = min(wanted / max(is_new(job.rows)[labelled].sum(), 1), 1)
    return replace(job, rows=with_validation(job.rows, share, settings.seed))


def without_unlabelled(job: Job) -> Job:
    """The same model undistilled, for comparison. It leaves no logs and no checkpoint."""
    training = job.rows.of_origin(job.rows.training, Origin.LABELLED, Origin.LABEL_NAME)
    settings = job.settings.model_copy(update={"checkpoint": None, "log_dir": None})
    return replace(job, rows=replace(job.rows, training=training), settings=settings)


def taught_job(job: Job, teach: Teach, copies: int | None) -> Job:
    real = job.rows.training[job.rows.is_real[job.rows.training]]
    rows = _with_answers(job.rows, real, teach)
    if copies is None:
        copies = 0 if job.is_slow else min(round(ENOUGH_TEXTS / len(real)) - 1, MOST_COPIES)
    if copies > 0 and isinstance(job.reader, TableReader):
        alter = Alterer(job.reader.tokenizer.get_vocabulary(), job.reader.table, job.settings.seed)
        rows = rows.with_synthetic(map(alter, rows.texts.chunks(np.tile(real, copies))), teach, Origin.GENERATED)
    return replace(job, rows=rows)


def _with_answers(rows: Rows, real: np.ndarray, teach: Teach) -> Rows:
    answers = sparse.vstack([as_targets(teach(texts)) for texts in rows.texts.chunks(real)])
    is_labelled = rows.origins == Origin.LABELLED
    teachers_part = sparse.diags(np.where(is_labelled, TEACHERS_PART, 1), format="csc", dtype=np.float32)[:, real]
    targets = (rows.targets + teachers_part @ (answers - rows.targets[real])).tocsr()
    return replace(
        rows, targets=targets, labels=np.where(is_labelled, rows.labels, likeliest(targets, rows.multi_label))
    )
