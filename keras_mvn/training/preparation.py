"""From examples to all that training needs: a tokeniser, starting vectors, token ids and a validation split."""

import logging
from collections.abc import Iterable
from itertools import chain

import numpy as np
from scipy import sparse

from keras_mvn.config import Settings
from keras_mvn.data import Examples
from keras_mvn.data.labels import class_positions, merged_classes
from keras_mvn.errors import InputError
from keras_mvn.models import check_memory, load_encoder
from keras_mvn.models.encoders import locate_encoder
from keras_mvn.text.survey import fingerprint_texts, survey_texts
from keras_mvn.text.vector_sources import locate
from keras_mvn.trained import Trained
from keras_mvn.training.corpus import Corpus
from keras_mvn.training.defaults import TOKENS_PER_WORD, fit_to_encoder, fit_to_texts
from keras_mvn.training.holding_out import held_out_rows, is_fair_sample, learnable, validation_share
from keras_mvn.training.readers import fresh_reader, grown_reader
from keras_mvn.training.training_data import Reader, TrainingData

logger = logging.getLogger(__name__)


def prepare(
    examples: Examples,
    validation: Examples | None,
    settings: Settings,
    start: Trained | None = None,
    teacher: Trained | None = None,
    unlabelled: Iterable[list[str]] = (),
) -> tuple[TrainingData, Settings]:
    """Also returns `settings` with those that depend on the texts filled in.

    With a model to `start` from or a `teacher`, its classes are kept. `unlabelled` texts only add to the vocabulary.
    """
    earlier = start or teacher
    classes = merged_classes(earlier.classes, examples.classes) if earlier else examples.classes
    multi_label = earlier.report.multi_label if earlier else examples.multi_label
    settings = _check_kinds(examples, validation, settings, multi_label)
    # First, so that a wrong path or an unreachable hub costs no pass over the texts.
    needs_file = not (start or settings.encoder or settings.vectors.lower() in ("none", "word2vec"))
    source = locate(settings.vectors) if needs_file else None
    if settings.encoder and not start:
        locate_encoder(settings.encoder)

    targets, weights = _targets(examples, classes)
    class_weights = _class_weights(settings.class_weight, classes, weights @ targets)
    weights = weights * _row_weights(targets, class_weights)
    survey = survey_texts(chain(examples.text_chunks(), unlabelled))
    fingerprints, word_counts = survey.fingerprints[: len(weights)], survey.word_counts[: len(weights)]
    rows = np.flatnonzero((weights > 0) & (word_counts > 0))
    if np.count_nonzero(targets[rows].getnnz(axis=0)) < (1 if earlier else 2):
        raise InputError("Fewer than two classes have a text that is not blank and has a weight above zero.")
    settings = fit_to_texts(settings, survey.word_counts[survey.word_counts > 0] if teacher else word_counts[rows])
    check_memory(settings, len(classes), np.quantile(word_counts, 0.95) * TOKENS_PER_WORD)

    if validation is None:
        held = _held_out(examples, rows, fingerprints, targets, settings, multi_label, start, teacher)
        rows = np.setdiff1d(rows, held)
    else:
        more_targets, more_weights = _targets(validation, classes)
        held = len(weights) + np.flatnonzero(learnable(more_targets, multi_label))
        targets = sparse.vstack([targets, more_targets], format="csr")
        weights = np.concatenate([weights, more_weights * _row_weights(more_targets, class_weights)])
        fingerprints = np.concatenate([fingerprints, fingerprint_texts(validation.text_chunks())])
        if earlier and (seen := earlier.report.has_seen(fingerprints[held])).any():
            logger.warning("Left out %d validation rows that the earlier model trained on.", seen.sum())
            held = held[~seen]

    if start:
        reader = grown_reader(start.model, survey, settings)
    elif settings.encoder:
        tokenizer, transformer = load_encoder(settings.encoder, settings.max_tokens)
        reader = Reader(tokenizer, transformer=transformer)
    else:
        reader = fresh_reader(source, examples, survey, settings)
    if reader.transformer:
        settings = fit_to_encoder(settings, reader.transformer, len(rows), len(classes))
    dim = settings.embedding_dim if reader.vectors is None else reader.vectors.shape[1]
    data = TrainingData(
        reader=reader,
        corpus=Corpus(reader.tokenizer, chain(examples.text_chunks(), validation.text_chunks() if validation else ())),
        fingerprints=fingerprints,
        classes=classes,
        targets=targets,
        labels=_labels(targets, multi_label),
        weights=(weights / weights[rows].mean()).astype(np.float32),
        invented=np.zeros(len(weights), bool),
        training_rows=rows,
        validation_rows=held,
        validation_given=validation is not None,
        labelled_rows=len(rows),
        multi_label=multi_label,
        start=start,
        teacher=teacher,
    )
    return data, settings.model_copy(update={"embedding_dim": dim, "max_tokens": reader.tokenizer.max_tokens})


def _check_kinds(examples: Examples, validation: Examples | None, settings: Settings, multi_label: bool) -> Settings:
    if not multi_label and any(source.multi_label for source in (examples, validation) if source):
        raise InputError(
            "Some texts have several labels, but the model learns one for each. Train afresh on such data."
        )
    if validation and examples.split:
        raise InputError(f"With validation data, no rows are held out by {examples.split.by}. Leave out one of them.")
    if multi_label and settings.model == "mvn":
        logger.info("Some texts have several labels, so the model is amvn, with a binary head for each label.")
        return settings.model_copy(update={"model": "amvn"})
    return settings


def _held_out(
    examples: Examples,
    rows: np.ndarray,
    fingerprints: np.ndarray,
    targets: sparse.csr_matrix,
    settings: Settings,
    multi_label: bool,
    start: Trained | None,
    teacher: Trained | None,
) -> np.ndarray:
    earlier, share = start or teacher, validation_share(settings, len(rows))
    unseen = rows[~earlier.report.has_seen(fingerprints[rows])] if earlier else rows
    if teacher:  # These are usually the teacher's own validation rows, and then all are needed.
        share = min(1.1 * share * len(rows) / max(len(unseen), 1), 1)
    held = held_out_rows(unseen, fingerprints, _labels(targets, multi_label), examples.split, share, settings.seed)
    if start and share and not is_fair_sample(targets[held], targets[rows]):
        logger.info("Too few rows of each class are new to the model to validate on, so it keeps its calibration.")
        return held[:0]
    return held


def _targets(examples: Examples, classes: np.ndarray) -> tuple[sparse.csr_matrix, np.ndarray]:
    return examples.targets(class_positions(examples.classes, classes), len(classes))


def _labels(targets: sparse.csr_matrix, multi_label: bool) -> np.ndarray:
    return (targets @ np.arange(targets.shape[1]) * (not multi_label)).astype(np.int32)


def _class_weights(setting: str | dict | None, classes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    if setting == "balanced":
        return sizes[sizes > 0].mean() / np.where(sizes > 0, sizes, 1) if sizes.any() else sizes
    weights = np.ones(len(classes))
    if isinstance(setting, dict):
        for (label, weight), position in zip(setting.items(), class_positions(list(setting), classes), strict=True):
            if position < 0:
                raise InputError(f"`class_weight` names {label!r}, which is not a label of the training data.")
            weights[position] = weight
    return weights


def _row_weights(targets: sparse.csr_matrix, class_weights: np.ndarray) -> np.ndarray:
    """The mean weight of each row's labels, or 1 if it has none."""
    counts = targets.getnnz(axis=1)
    return np.where(counts > 0, targets @ class_weights / counts.clip(min=1), 1)
