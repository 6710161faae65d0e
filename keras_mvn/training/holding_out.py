"""Chooses the validation rows, never among texts that an earlier model trained on."""

import logging

import numpy as np
from scipy import sparse

from keras_mvn.config import Settings
from keras_mvn.data.splits import Split, hold_out, hold_out_groups, hold_out_latest, shuffled, usual_share
from keras_mvn.errors import InputError

logger = logging.getLogger(__name__)

FEWEST_UNSEEN_ROWS = 30
# Total variation between the class shares of the held-out rows and of all rows.
MOST_UNLIKE = 0.25


def split_keys(split: Split | None, fingerprints: np.ndarray, seed: int) -> np.ndarray:
    """Rows with one key stay together: those of a group, and otherwise copies of a text."""
    grouped = split is not None and split.by == "group"
    return shuffled(np.where(split.keys < 0, fingerprints, split.keys) if split and grouped else fingerprints, seed)


def held_out_rows(
    rows: np.ndarray, fingerprints: np.ndarray, labels: np.ndarray, split: Split | None, share: float, seed: int
) -> np.ndarray:
    if not len(rows) or share >= 1:
        return rows
    keys = split_keys(split, fingerprints, seed)[rows]
    if split is None:
        return rows[hold_out(keys, labels[rows], share)]
    if split.by == "group":
        held = hold_out_groups(keys, labels[rows], share)
    else:
        held = hold_out_latest(split.keys[rows], labels[rows], share)
    if share and not held.any():
        logger.warning("No rows can be held out by %s: too few of them span each class.", split.by)
    return rows[held]


def validation_share(settings: Settings, rows: int) -> float:
    return usual_share(rows) if settings.validation_share is None else settings.validation_share


def is_fair_sample(held: sparse.csr_matrix, everything: sparse.csr_matrix) -> bool:
    """Whether rows that an earlier model has not seen can speak for all. Those of a new class alone cannot."""
    if held.shape[0] < FEWEST_UNSEEN_ROWS:
        return False
    part, whole = (np.asarray(targets.sum(axis=0))[0] / max(targets.sum(), 1) for targets in (held, everything))
    return bool(whole.all() and whole[part > 0].sum() >= 0.9 and np.abs(part - whole).sum() / 2 <= MOST_UNLIKE)


def learnable(targets: sparse.csr_matrix, multi_label: bool) -> np.ndarray:
    """Which rows of separate validation data have a label that the training data has."""
    known = targets.getnnz(axis=1) > 0
    if not known.any():
        raise InputError("No label of the validation data occurs in the training data. Check its label column.")
    if not multi_label and not known.all():
        logger.warning("Left out %d validation rows whose labels the training data lacks.", (~known).sum())
    return known | multi_label
