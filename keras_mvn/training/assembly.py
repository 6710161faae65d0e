"""Puts fitted branches and their calibration together as a model and its report."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_mvn.models import EncoderStage, TextModel
from keras_mvn.models.familiarity_guard import FamiliarityGuard
from keras_mvn.models.text_model import length_limits
from keras_mvn.report import TrainingReport, pack_fingerprints
from keras_mvn.trained import Trained
from keras_mvn.training.blend import ENCODER, FAST_STAGE, Stage
from keras_mvn.training.branches.branch import Branch
from keras_mvn.training.calibration import Calibration
from keras_mvn.training.job import Job

logger = logging.getLogger(__name__)

# Where this fraction of the validation texts, and this many, share no word with the rest, that is normal for the data.
NORMAL_UNFAMILIAR_FRACTION, NORMAL_UNFAMILIAR_ROWS = 0.02, 5


def assemble(job: Job, branches: Sequence[Branch], calibration: Calibration) -> Trained:
    rows, weights = job.rows, calibration.weights

    def parts_of(stage: Stage) -> dict[str, Any]:
        own = (branch.parts(weights) for branch in branches if branch.stage == stage)
        return {name: part for parts in own for name, part in parts.items()} | {"offset": calibration.offsets[stage]}

    encoder = None
    if "encoder" in calibration.stages:
        blend: dict[str, Any] = {
            "fast_weight": weights[FAST_STAGE],
            "encoder_weight": weights[ENCODER],
            "gate": calibration.gate,
        }
        encoder = EncoderStage(**parts_of("encoder"), **blend)
    model = TextModel(
        **parts_of("fast"),
        guard=_familiarity_guard(job),
        thresholds=calibration.thresholds.tolist(),
        at_least_one=rows.multi_label and rows.always_labelled,
        encoder=encoder,
        effort=job.effort if encoder else "fast",
    )
    trained_on = rows.training_and_held_out if job.refits else rows.training
    trained_on = trained_on[rows.is_real[trained_on]]
    report = TrainingReport(
        **{name: value for branch in branches for name, value in branch.summary().items()},
        training_rows=len(trained_on),
        validation_rows=len(rows.scored),
        refitted=job.refits,
        cross_fitted=bool(rows.folds),
        cut_texts=_count_cut(job, model),
        multi_label=rows.multi_label,
        blend=weights,
        effort=model.effort,
        efforts=calibration.efforts,
        missed=calibration.missed,
        trained_on=pack_fingerprints(rows.fingerprints[trained_on], rows.known_before),
    )
    return Trained(model, rows.classes, report)


def _familiarity_guard(job: Job) -> FamiliarityGuard | None:
    """None where texts have several labels, or where it is normal for a text to share no word with the others."""
    rows, corpus = job.rows, job.corpus
    earlier = job.start.model.guard if job.start else None
    if rows.multi_label or (job.start and earlier is None):
        return None

    def knowing(known: np.ndarray) -> FamiliarityGuard:
        seen = corpus.tokens_outside(np.setdiff1d(np.arange(len(rows.labels)), known[rows.is_real[known]]))
        if earlier is not None:
            seen[: len(earlier.seen)] |= earlier.seen
        return FamiliarityGuard.of(corpus.tokenizer.get_vocabulary(), seen)

    guard = knowing(rows.training)
    unfamiliar = (~corpus.map_rows(guard.is_familiar, rows.validation)).sum() if len(rows.validation) else 0
    if unfamiliar >= max(NORMAL_UNFAMILIAR_ROWS, NORMAL_UNFAMILIAR_FRACTION * len(rows.validation)):
        return None
    return knowing(rows.training_and_held_out) if job.refits else guard


def _count_cut(job: Job, model: TextModel) -> int:
    real = np.flatnonzero(job.rows.is_real)
    cut = job.corpus.cut[real]
    if model.network.reads_sentences:
        cut = cut | job.corpus.map_rows(model.network.unread, real)
    if cut.any():
        limits = length_limits(model.tokenizer, model.network)
        logger.warning("%d of %d texts were cut at %s. Raise that setting to read more.", cut.sum(), len(cut), limits)
    return int(cut.sum())
