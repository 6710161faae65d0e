"""Training a new model."""

import logging
from dataclasses import replace

from keras_mvn.config import Settings
from keras_mvn.data import Examples
from keras_mvn.trained import Trained
from keras_mvn.training.holding_out import validation_share, with_cross_fitting, with_validation
from keras_mvn.training.job import Job
from keras_mvn.training.preparation import prepare
from keras_mvn.training.rows import Origin
from keras_mvn.training.run import run

logger = logging.getLogger(__name__)


def train_fresh(examples: Examples, validation: Examples | None, settings: Settings) -> Trained:
    return run(announced(fresh_job(examples, validation, settings))).trained


def fresh_job(examples: Examples, validation: Examples | None, settings: Settings) -> Job:
    return with_held_out_rows(prepare(examples, validation, settings))


def with_held_out_rows(job: Job) -> Job:
    """There is no cross-fitting with unlabelled texts, whose targets would come from the rows of every fold."""
    settings, all_labelled = job.settings, Origin.UNLABELLED not in job.rows.origins
    job = replace(job, rows=with_validation(job.rows, validation_share(job.rows, settings), settings.seed))
    if job.refits and not job.is_slow and settings.validation_share is None and all_labelled:
        return replace(job, rows=with_cross_fitting(job.rows, settings.seed))
    return job


def announced(job: Job) -> Job:
    rows = job.rows
    folds = f", and then on the others in {len(rows.folds)} folds" if rows.folds else ""
    sizes = rows.is_real[rows.training].sum(), rows.num_classes, len(rows.validation)
    logger.info("Training on %d rows of %d classes, validating on %d%s.", *sizes, folds)
    return job
