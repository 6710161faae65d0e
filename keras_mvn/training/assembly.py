"""Puts fitted branches and their calibration together as a model and its report."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_mvn.models import EncoderStage, TextModel
from keras_mvn.models.text_model import length_limits
from keras_mvn.report import TrainingReport, pack_fingerprints
from keras_mvn.trained import Trained
from keras_mvn.training.blend import ENCODER, FAST_STAGE, Stage
from keras_mvn.training.boilerplate import boilerplate_settings
from keras_mvn.training.branches.branch import Branch
from keras_mvn.training.calibration import Calibration
from keras_mvn.training.job import Job
from keras_mvn.training.rows import Origin

logger = logging.getLogger(__name__)


def assemble(job: Job, branches: Sequence[Branch], calibration: Calibration) -> Trained:
    rows, weights = job.rows, calibration.weights

    def parts_of(stage: Stage) -> dict[str, Any]:
        own = (branch.parts(weights) for branch in branches if branch.stage == stage)
        return {name: part for parts in own for name, part in parts.items()} | calibration.stages[stage]._asdict()

    encoder = None
    if "encoder" in calibration.stages:
        blend: dict[str, Any] = {
            "fast_weight": weights[FAST_STAGE],
            "encoder_weight": weights[ENCODER],
            "gate": calibration.gate,
        }
        encoder = EncoderStage(**parts_of("encoder"), **blend)
    fast = parts_of("fast")
    model = TextModel(
        **fast,
        boilerplate=boilerplate_settings(job, fast.get("ngrams")),
        thresholds=calibration.thresholds.tolist(),
        at_least_one=rows.multi_label and rows.always_labelled,
        encoder=encoder,
        effort=job.effort if encoder else "fast",
    )
    trained_on = rows.training_and_held_out if job.refits else rows.training
    trained_on = trained_on[rows.is_real[trained_on]]
    # Without validation rows, a continued model keeps the earlier calibration, and the scores that belong to it.
    efforts = job.start.report.efforts if job.start and not len(rows.scored) else calibration.efforts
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
        efforts={effort: scores for effort, scores in efforts.items() if encoder or effort == "fast"},
        missed=calibration.missed,
        trained_on=pack_fingerprints(rows.fingerprints[trained_on], rows.known_before),
        labelled=pack_fingerprints(rows.fingerprints[rows.origins < Origin.UNLABELLED], rows.labelled_before),
    )
    return Trained(model, rows.classes, report)


def _count_cut(job: Job, model: TextModel) -> int:
    real = np.flatnonzero(job.rows.is_real)
    cut = job.corpus.cut[real]
    if model.network.reads_sentences:
        cut = cut | job.corpus.map_rows(model.network.unread, real)
    if cut.any():
        limits = length_limits(model.tokenizer, model.network)
        logger.warning("%d of %d texts were cut at %s. Raise that setting to read more.", cut.sum(), len(cut), limits)
    return int(cut.sum())
