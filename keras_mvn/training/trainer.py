"""Training from start to finish: prepare, fit both branches, stop early, blend, and refit on all rows."""

import logging
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from keras_mvn.config import Settings
from keras_mvn.data import Examples
from keras_mvn.models import Network
from keras_mvn.models.text_model import TextModel, length_limits
from keras_mvn.report import TrainingReport
from keras_mvn.training.blend import Blend, fit_blend, usual_blend
from keras_mvn.training.callbacks import EarlyStopping
from keras_mvn.training.network_fit import NetworkFitter
from keras_mvn.training.ngram_fit import fit_ngrams
from keras_mvn.training.preparation import TrainingData, prepare

logger = logging.getLogger(__name__)

MOST_EPOCHS = 40
EPOCHS_WITHOUT_VALIDATION = 8
# With little data, an epoch is a few steps and its validation score mostly noise.
FEWEST_STEPS = 100
PATIENCE_STEPS = 300
SHARE_WORTH_REFITTING = 0.05


def train(examples: Examples, validation: Examples | None, settings: Settings) -> tuple[TextModel, TrainingReport]:
    data, settings = prepare(examples, validation, settings)
    rows, held = data.training_rows, data.validation_rows
    logger.info("Training on %d rows of %d classes, validating on %d.", len(rows), data.num_classes, len(held))
    fitter = NetworkFitter(data, settings)
    cut = _count_cut(data, fitter.network)
    steps = fitter.steps(rows)
    first_epoch = min(-(-FEWEST_STEPS // steps), MOST_EPOCHS, settings.epochs or MOST_EPOCHS)
    ngrams = fit_ngrams(data, rows, settings.seed) if settings.ngrams else None
    average, usual = fitter.average(rows), usual_blend(len(rows), data.num_classes, settings.ngrams)

    if len(held):
        ngram_scores = [_validation_scores(data, ngrams.branch(*mix)) for mix in ((1, 0), (0, 1))] if ngrams else []

        def validate(weights: list[np.ndarray]) -> Blend:
            with fitter.using(weights) as logits:
                branches = [_validation_scores(data, logits), *ngram_scores]
            return fit_blend(branches, data.labels[held], data.weights[held], usual)

        patience = settings.patience or int(np.clip(-(-PATIENCE_STEPS // steps), 2, 5))
        stopping = EarlyStopping(average, validate, patience, first_epoch)
        history = fitter.fit(rows, settings.epochs or MOST_EPOCHS, "Training", [average, stopping])
        assert stopping.best is not None
        epochs, blend, weights = stopping.best
    else:
        epochs = settings.epochs or max(first_epoch, EPOCHS_WITHOUT_VALIDATION)
        history = fitter.fit(rows, epochs, "Training", [average])
        blend, weights = usual, average.weights

    refitted = validation is None and _refits(data, settings, fitter.network)
    if refitted:
        rows = np.union1d(rows, held)
        ngrams = fit_ngrams(data, rows, settings.seed) if settings.ngrams else None
        average = fitter.average(rows)
        fitter.fit(rows, epochs, "Refitting on all rows", [average])
        weights = average.weights

    report = TrainingReport(len(rows), len(held), blend.accuracy, epochs, refitted, cut, history)
    network_weight, *mixture = blend.weights
    branch = ngrams.branch(*mixture) if ngrams else None
    return TextModel(data.tokenizer, fitter.finished(weights), branch, network_weight), report


def _validation_scores(data: TrainingData, score: Callable[[np.ndarray], tf.Tensor]) -> np.ndarray:
    scores = np.empty((len(data.validation_rows), data.num_classes), np.float32)
    for positions, ids in data.corpus.scoring_batches(data.validation_rows):
        scores[positions] = score(ids)
    return scores


def _refits(data: TrainingData, settings: Settings, network: Network) -> bool:
    share = len(data.validation_rows) / (len(data.training_rows) + len(data.validation_rows))
    # The LSTM networks take too long to train twice unasked.
    worthwhile = share >= SHARE_WORTH_REFITTING and not network.reads_sentences
    return share > 0 and (worthwhile if settings.refit is None else settings.refit)


def _count_cut(data: TrainingData, network: Network) -> int:
    cut, limit = data.corpus.cut.copy(), length_limits(data.tokenizer, network)
    if network.reads_sentences:
        for positions, ids in data.corpus.scoring_batches(np.arange(len(cut))):
            cut[positions] |= network.unread(ids).numpy()
    if cut.any():
        logger.warning("%d of %d texts were cut at %s. Raise that setting to read more.", cut.sum(), len(cut), limit)
    return int(cut.sum())
