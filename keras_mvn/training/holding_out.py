"""Chooses the validation rows. None is a near copy of a training text, or of one that an earlier model trained on."""

import logging
from dataclasses import replace

import numpy as np

from keras_mvn.config import Settings
from keras_mvn.data.splits import default_share, hold_out, hold_out_groups, hold_out_latest, make_folds, shuffled
from keras_mvn.training import gate
from keras_mvn.training.rows import Origin, Rows

logger = logging.getLogger(__name__)

# With too few validation rows to set the gate, the other rows validate too, in this many more folds.
MORE_FOLDS = 4


def validation_share(rows: Rows, settings: Settings) -> float:
    if settings.validation_share is not None:
        return settings.validation_share
    return default_share(max(len(rows.of_origin(rows.training, Origin.LABELLED)), 1), rows.num_classes)


def is_new(rows: Rows) -> np.ndarray:
    """For each row, whether no earlier model trained on it or on a near copy of it."""
    seen = np.isin(rows.fingerprints.astype(rows.known_before.dtype), rows.known_before)
    return ~np.isin(rows.families, rows.families[seen])


def with_validation(rows: Rows, share: float, seed: int) -> Rows:
    """Validates on the separate validation data or, without any that is usable, on a `share` of the new rows."""
    labelled, new = rows.of_origin(rows.training, Origin.LABELLED), is_new(rows)
    given = _apart_from(rows, rows.validation, labelled)
    given = given[new[given]]
    if shared := len(rows.validation) - len(given):
        logger.warning(
            "Left out %d of the %d validation rows, because their texts or near copies of them are trained on.",
            shared,
            len(rows.validation),
        )
    if len(given):
        return validating_on(rows, given)
    if rows.may_validate is not None:  # Rows that were picked for being hard would give too low a score.
        fair = labelled[rows.may_validate[labelled]]
        labelled, share = fair, min(share * len(labelled) / max(len(fair), 1), 1)
    held = _held_out(rows, labelled[new[labelled]], share, seed)
    return replace(validating_on(rows, held), held_out=held)


def validating_on(rows: Rows, candidates: np.ndarray) -> Rows:
    """Takes `candidates` out of training, with any unlabelled copies of them.

    A split by group or date can leave a candidate's near copy among the labelled training rows. It then only waits for
    the refit.
    """
    training = np.setdiff1d(rows.training, candidates)
    validation = _apart_from(rows, candidates, rows.of_origin(training, Origin.LABELLED))
    return replace(rows, training=_apart_from(rows, training, validation), validation=validation)


def with_cross_fitting(rows: Rows, seed: int) -> Rows:
    """Where few rows are held out, a score or a calibration from them alone would be mostly noise."""
    if not 0 < len(rows.held_out) < gate.FEWEST_ROWS or (rows.split and rows.split.by == "date"):
        return rows
    everything = rows.of_origin(rows.training_and_held_out, Origin.LABELLED)
    folds = []
    others = rows.of_origin(rows.training, Origin.LABELLED)
    for fold in deal_folds(
        rows, others if rows.may_validate is None else others[rows.may_validate[others]], MORE_FOLDS, seed
    ):
        rest = np.setdiff1d(everything, fold)
        lacks_class = rows.targets[fold] @ (rows.targets[rest].getnnz(axis=0) == 0) > 0
        folds.append(_apart_from(rows, fold[~lacks_class | rows.multi_label], rest))
    return replace(rows, folds=tuple(filter(len, folds)))


def deal_folds(rows: Rows, among: np.ndarray, count: int, seed: int) -> list[np.ndarray]:
    """Up to `count` parts with a like mix of classes. Near copies, or the rows of a group, stay in one part."""
    folds = make_folds(_split_keys(rows, among, seed), rows.labels[among], count)
    return [among[folds == fold] for fold in np.unique(folds)]


def _apart_from(rows: Rows, candidates: np.ndarray, others: np.ndarray) -> np.ndarray:
    return candidates[~np.isin(rows.families[candidates], rows.families[others])]


def _split_keys(rows: Rows, among: np.ndarray, seed: int) -> np.ndarray:
    keys = rows.families[among]
    if rows.split and rows.split.by == "group":
        keys = np.where(rows.split.keys[among] < 0, keys, rows.split.keys[among])
    return shuffled(keys, seed)


def _held_out(rows: Rows, candidates: np.ndarray, share: float, seed: int) -> np.ndarray:
    if not len(candidates) or share >= 1:
        return candidates
    keys, labels = _split_keys(rows, candidates, seed), rows.labels[candidates]
    if rows.split is None:
        return candidates[hold_out(keys, labels, share)]
    if rows.split.by == "group":
        held = hold_out_groups(keys, labels, share)
    else:
        held = hold_out_latest(rows.split.keys[candidates], labels, share)
    if share and not held.any():
        logger.warning("No rows can be held out by %s, because too few of them span each class.", rows.split.by)
    return candidates[held]
