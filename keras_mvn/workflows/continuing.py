"""Training a model further, on corrected rows, new words or new labels."""

import logging
from dataclasses import replace

import numpy as np

from keras_mvn.config import Settings
from keras_mvn.data import Examples
from keras_mvn.trained import Trained
from keras_mvn.training.holding_out import validation_share, with_validation
from keras_mvn.training.job import Job
from keras_mvn.training.preparation import prepare
from keras_mvn.training.rows import Origin, Rows
from keras_mvn.training.run import run
from keras_mvn.workflows.fitting import announced
from keras_mvn.workflows.rehearsal import with_rehearsal

logger = logging.getLogger(__name__)

FEWEST_VALIDATION_ROWS = 30
# The total variation distance between the class frequencies of the held-out rows and of all rows.
MOST_UNLIKE = 0.25


def train_further(start: Trained, examples: Examples, validation: Examples | None, settings: Settings) -> Trained:
    return run(announced(continued_job(start, examples, validation, settings))).trained


def continued_job(start: Trained, examples: Examples, validation: Examples | None, settings: Settings) -> Job:
    job = prepare(examples, validation, settings, earlier=start, continued=True)
    share = validation_share(job.rows, settings)
    rows = with_validation(job.rows, share, settings.seed)
    is_given = len(rows.validation) and not len(rows.held_out)
    if share and not is_given and not _is_fair_sample(rows):
        logger.info("Too few rows are new to the model to validate on, so it keeps its earlier calibration.")
        rows = replace(job.rows, validation=rows.validation[:0])
    return with_rehearsal(replace(job, rows=rows))


def _is_fair_sample(rows: Rows) -> bool:
    """Whether the held-out rows can speak for all. Those of a new class alone would calibrate the model towards it."""
    if len(rows.validation) < FEWEST_VALIDATION_ROWS:
        return False
    held, whole = (
        rows.targets[rows.of_origin(part, Origin.LABELLED)] for part in (rows.validation, rows.training_and_held_out)
    )
    held, whole = (np.asarray(targets.sum(axis=0))[0] / max(targets.sum(), 1) for targets in (held, whole))
    return bool(whole.all() and whole[held > 0].sum() >= 0.9 and np.abs(held - whole).sum() / 2 <= MOST_UNLIKE)
