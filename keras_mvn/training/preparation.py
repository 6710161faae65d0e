"""From examples to a job: rows with their targets and weights, a vocabulary, and what each stage starts from."""

import logging
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from keras_mvn.config import Effort, Settings
from keras_mvn.data import Examples
from keras_mvn.data.label_names import name_examples
from keras_mvn.data.labels import class_positions, merged_classes
from keras_mvn.errors import InputError
from keras_mvn.models import check_memory
from keras_mvn.text.rule_sets import default_rules
from keras_mvn.text.rules import Rules
from keras_mvn.text.survey import TOKENS_PER_WORD, Survey, fingerprints_of, survey_texts, words_of
from keras_mvn.trained import Trained
from keras_mvn.training import starting_points
from keras_mvn.training.corpus import Texts
from keras_mvn.training.job import Job
from keras_mvn.training.loop.devices import choose_devices
from keras_mvn.training.rows import Origin, Rows, likeliest

logger = logging.getLogger(__name__)


def prepare(
    examples: Examples,
    validation: Examples | None,
    settings: Settings,
    *,
    unlabelled: Iterable[list[str]] = (),
    names: Examples | None = None,
    earlier: Trained | None = None,
    continued: bool = False,
) -> Job:
    """A job whose `training` has every usable row, and whose `validation` has any separate ones. See `holding_out`.

    Args:
        unlabelled: More texts. They count towards the vocabulary, and the caller gives them their targets.
        names: The labels' names and descriptions. Their labels are classes even if no example has them.
        earlier: A model whose classes are kept, and whose training texts never validate.
        continued: Whether the branches start from the weights of `earlier`.
    """
    multi_label = earlier.report.multi_label if earlier else examples.multi_label
    settings, start = _checked_settings(examples, validation, settings, multi_label), earlier if continued else None
    devices = choose_devices(settings)
    if not start:
        starting_points.check_sources(settings)
    known = earlier or names
    classes = merged_classes(known.classes, examples.classes) if known else examples.classes
    # A name is as good an example as any where rows are few, and where texts have several labels most labels are rare.
    names_help = multi_label or (not start and not settings.encoder and default_effort(settings) != "fast")
    named = names or (name_examples(classes.tolist()) if names_help else None)
    rows, survey = _read_rows(examples, validation, unlabelled, named, classes, settings, multi_label, earlier, start)
    taught = rows.training if names else rows.of_origin(rows.training, Origin.LABELLED)
    if np.count_nonzero(rows.targets[taught].getnnz(axis=0)) < (1 if earlier else 2):
        raise InputError("Fewer than two classes have a text that is not blank and has a weight above zero.")
    word_counts = survey.word_counts[rows.training]
    check_memory(settings, rows.num_classes, np.quantile(word_counts, 0.95) * TOKENS_PER_WORD)
    parts: dict[str, Any] = (
        starting_points.continued(start, survey, settings)
        if start
        else starting_points.fresh(rows, survey, settings, default_effort(settings))
    )
    return Job(rows, settings, devices, start=start, **parts)


def default_effort(settings: Settings) -> Effort:
    """Whoever chooses the network or its vectors, as the papers' recipes do, gets just that unless asking for more."""
    if settings.effort or settings.encoder:
        return settings.effort or "full"
    is_plain = settings.model in ("mvn", "amvn") and settings.ngrams and settings.has_default_vectors
    return "auto" if is_plain or settings.frozen_encoder else "fast"


def _checked_settings(
    examples: Examples, validation: Examples | None, settings: Settings, multi_label: bool
) -> Settings:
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


def _read_rows(
    examples: Examples,
    validation: Examples | None,
    unlabelled: Iterable[list[str]],
    names: Examples | None,
    classes: np.ndarray,
    settings: Settings,
    multi_label: bool,
    earlier: Trained | None,
    start: Trained | None,
) -> tuple[Rows, Survey]:
    sources = {Origin.LABELLED: examples, Origin.VALIDATION: validation, Origin.LABEL_NAME: names}
    texts, origins, targets, weights = _joined(sources, unlabelled, classes)
    is_labelled, is_given = origins == Origin.LABELLED, origins == Origin.VALIDATION
    class_weights = _class_weights(settings.class_weight, classes, (weights * is_labelled) @ targets)
    weights *= _row_weights(targets, class_weights)

    rules = start.model.tokenizer.survey_rules if start else default_rules()
    survey = survey_texts(texts.chunks(), targets, ~is_given, rules)
    is_usable = (weights > 0) & (survey.word_counts > 0)
    labelled = np.flatnonzero(is_usable & is_labelled)
    weights[is_labelled | is_given] /= weights[labelled].mean() if len(labelled) else 1
    rows = Rows(
        texts=texts,
        classes=classes,
        multi_label=multi_label,
        targets=targets,
        labels=likeliest(targets, multi_label),
        weights=weights.astype(np.float32),
        origins=origins,
        fingerprints=survey.fingerprints,
        families=survey.families,
        always_labelled=bool(targets[labelled].getnnz(axis=1).all()) and (not earlier or earlier.model.at_least_one),
        known_before=_known_before(texts, survey, rules, earlier),
        labelled_before=earlier.report.labelled_fingerprints if earlier else np.zeros(0, np.uint32),
        may_validate=examples.may_validate,
        split=examples.split,
        training=np.flatnonzero(is_usable & ~is_given),
        validation=_learnable(np.flatnonzero(is_given), targets, multi_label),
        held_out=labelled[:0],
    )
    return rows, survey


def _joined(
    sources: dict[Origin, Examples | None], unlabelled: Iterable[list[str]], classes: np.ndarray
) -> tuple[Texts, np.ndarray, sparse.csr_matrix, np.ndarray]:
    """The texts of all sources in the order of `Origin`, and each one's origin, targets and weight."""
    given = {origin: source for origin, source in sources.items() if source}
    chunks = {Origin.UNLABELLED: unlabelled} | {origin: source.text_chunks() for origin, source in given.items()}
    texts = Texts(chain.from_iterable(chunks[origin] for origin in sorted(chunks)))
    count = len(texts) - sum(map(len, given.values()))
    parts = {Origin.UNLABELLED: (sparse.csr_matrix((count, len(classes)), dtype=np.float32), np.ones(count))}
    for origin, source in given.items():
        parts[origin] = source.targets(class_positions(source.classes, classes), len(classes))
    targets, weights = zip(*(parts[origin] for origin in sorted(parts)), strict=True)
    origins = np.repeat(sorted(parts), list(map(len, weights))).astype(np.int8)
    return texts, origins, sparse.vstack(targets, format="csr"), np.concatenate(weights)


def _known_before(texts: Texts, survey: Survey, rules: Rules, earlier: Trained | None) -> np.ndarray:
    """The fingerprints of the earlier model's training texts. Those at hand get theirs under this run's `rules` too."""
    if earlier is None:
        return np.zeros(0, np.uint32)
    known, earlier_rules = earlier.report.fingerprints, earlier.model.tokenizer.survey_rules
    if earlier_rules == rules:
        return known
    as_then = np.concatenate([fingerprints_of(words_of(chunk, earlier_rules)) for chunk in texts.chunks()])
    return np.append(known, survey.fingerprints[np.isin(as_then.astype(known.dtype), known)].astype(known.dtype))


def _learnable(rows: np.ndarray, targets: sparse.csr_matrix, multi_label: bool) -> np.ndarray:
    """Those rows of separate validation data whose label the training data has."""
    known = targets[rows].getnnz(axis=1) > 0
    if len(rows) and not known.any():
        raise InputError("No label of the validation data occurs in the training data. Check its label column.")
    if not multi_label and not known.all():
        logger.warning("Left out %d validation rows whose labels the training data lacks.", (~known).sum())
    return rows[known | multi_label]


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
