"""Calibrating a trained model again, on labelled rows that it has not seen. Nothing is trained."""

import logging
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import tensorflow as tf

from keras_mvn.config import Settings
from keras_mvn.data import Examples
from keras_mvn.data.labels import class_positions
from keras_mvn.errors import InputError
from keras_mvn.layers.ngram_branch import NgramBranch
from keras_mvn.models import EncoderStage, TextModel
from keras_mvn.models.familiarity import NEARNESS
from keras_mvn.report import pack_fingerprints
from keras_mvn.text.normalization import as_strings
from keras_mvn.trained import Trained
from keras_mvn.training import unknown
from keras_mvn.training.blend import ENCODER, FAST_STAGE
from keras_mvn.training.calibration import Calibration, Outputs, calibrate
from keras_mvn.training.corpus import IDS, Texts
from keras_mvn.training.holding_out import is_new
from keras_mvn.training.job import Job
from keras_mvn.training.preparation import prepare
from keras_mvn.training.rows import Origin, Rows, likeliest

logger = logging.getLogger(__name__)

# The fast stage's branches keep their proportions, so they count as one classifier.
BRANCHES = "branches"


def recalibrate(start: Trained, examples: Examples, out_of_scope: Iterable[list[str]], settings: Settings) -> Trained:
    """`start` with a new calibration, gate, unknown score, thresholds and validation scores."""
    job = prepare(examples, None, settings, unlabelled=out_of_scope, earlier=start, continued=True)
    rows, outside = _fresh_rows(job.rows, start)
    job, stage = replace(job, rows=rows), start.model.encoder
    logger.info("Calibrating on %d rows and %d out-of-scope texts.", len(rows.validation), len(outside))
    defaults = {BRANCHES: 1.0} | ({FAST_STAGE: stage.fast_weight, ENCODER: stage.encoder_weight} if stage else {})
    others = _outputs(job, start.model, outside) if len(outside) else None
    calibration = calibrate(job, _outputs(job, start.model, rows.validation), defaults, others)
    scale = calibration.weights[BRANCHES]
    report = replace(
        start.report,
        validation_rows=len(rows.validation),
        refitted=False,
        cross_fitted=False,
        blend={name: calibration.weights.get(name, scale * weight) for name, weight in start.report.blend.items()},
        efforts=calibration.efforts,
        missed=calibration.missed,
        labelled=pack_fingerprints(rows.fingerprints[rows.origins == Origin.LABELLED], rows.labelled_before),
    )
    return Trained(_with_calibration(start.model, calibration), start.classes, report)


def _fresh_rows(rows: Rows, start: Trained) -> tuple[Rows, np.ndarray]:
    """The rows with the model's own classes, validating on all that are fair. Also those that are out of scope."""
    targets = rows.targets[:, class_positions(start.classes, rows.classes)]
    labelled = rows.of_origin(rows.training, Origin.LABELLED)
    fresh = labelled[is_new(rows)[labelled]]
    if len(fresh) < len(labelled):
        logger.warning("Left out %d rows, because the model was trained on their texts.", len(labelled) - len(fresh))
    fresh = fresh if rows.may_validate is None else fresh[rows.may_validate[fresh]]
    has_other_label = (targets[fresh].getnnz(axis=1) == 0) & (not rows.multi_label)
    if has_other_label.any():
        logger.warning(
            "%d rows have a label that the model lacks, so they count as out of scope.", has_other_label.sum()
        )
    validation = fresh[~has_other_label]
    if len(validation) < unknown.FEWEST_ROWS:
        raise InputError(
            f"Calibrating takes at least {unknown.FEWEST_ROWS} rows that have one of the model's labels and that it "
            f"was not trained on. This data has {len(validation)}."
        )
    outside = np.union1d(fresh[has_other_label], rows.of_origin(rows.training, Origin.UNLABELLED))
    labels = likeliest(targets, rows.multi_label)
    own = replace(
        rows, classes=start.classes, targets=targets, labels=labels, training=fresh[:0], validation=validation
    )
    return own, outside


def _outputs(job: Job, model: TextModel, rows: np.ndarray) -> Outputs:
    texts, stage = job.rows.texts, model.encoder
    if model.boilerplate is not None:
        messages = (model.boilerplate.remove(as_strings(chunk)).numpy() for chunk in texts.chunks(rows))
        texts, rows = Texts([text.decode() for text in chunk] for chunk in messages), np.arange(len(rows))
    corpus = texts.tokenized(model.tokenizer)
    fast = tf.function(lambda ids: model.fast_logits(model.network.logits(ids), ids), [IDS], autograph=False)
    logits = {BRANCHES: corpus.map_rows(fast, rows)}
    signals = corpus.map_named(model.guard, rows) if model.guard else {}
    if stage is None:
        return Outputs(logits, signals)
    if job.frozen_encoder:
        vectors = np.concatenate(list(map(job.frozen_encoder.embed, texts.chunks(rows))))
        own, signals[NEARNESS] = stage.network(vectors).numpy(), stage.subspace(vectors).numpy()  # type: ignore[misc]
    else:
        own = texts.tokenized(stage.tokenizer).map_rows(stage.network.logits, rows)
    return Outputs(logits | {ENCODER: own + stage.offset / stage.encoder_weight}, signals)


def _with_calibration(model: TextModel, calibration: Calibration) -> TextModel:
    """A model that shares the unchanged layers of this one."""
    weights, fast, encoder = calibration.weights, calibration.stages["fast"], None
    if stage := model.encoder:
        own = calibration.stages["encoder"]
        encoder = EncoderStage(
            stage.tokenizer,
            stage.network,
            weights[FAST_STAGE],
            weights[ENCODER],
            offset=stage.offset * weights[ENCODER] / stage.encoder_weight + own.offset,
            gate=calibration.gate,
            unknown=own.unknown,
            subspace=stage.subspace,
        )
    return TextModel(
        model.tokenizer,
        model.network,
        model.ngrams and _scaled(model.ngrams, weights[BRANCHES]),
        model.network_weight * weights[BRANCHES],
        model.guard,
        offset=model.offset * weights[BRANCHES] + fast.offset,
        thresholds=calibration.thresholds.tolist(),
        at_least_one=model.at_least_one,
        encoder=encoder,
        effort=model.effort,
        unknown=fast.unknown,
        boilerplate=model.boilerplate and model.boilerplate.settings,
    )


def _scaled(ngrams: NgramBranch, scale: float) -> NgramBranch:
    scaled, table = type(ngrams).from_config(ngrams.get_config()), ngrams.table.numpy()
    scaled.set_weights(ngrams.get_weights())
    table = np.where(ngrams.is_class_weight(), scale * table, table)
    scaled.table.assign(table.astype(np.float16))  # Rounded to float16, the table is saved in half the space.
    scaled.bias.assign(scale * ngrams.bias)
    return scaled
