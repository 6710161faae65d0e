"""All that validation rows decide about a model: the blend, the unknown score, the gate and the thresholds."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from keras_mvn.config import Effort
from keras_mvn.data.labels import class_positions
from keras_mvn.models import familiarity
from keras_mvn.models.familiarity import ANY_KNOWN_WORD, EVIDENCE, NEARNESS, UNKNOWN_FROM, UnknownScore
from keras_mvn.models.text_model import choose_labels, gate_confidence
from keras_mvn.report import EffortScores
from keras_mvn.runtime.abstention import precision_curve
from keras_mvn.training import gate, unknown
from keras_mvn.training.balance import balancing_offsets, missed_classes
from keras_mvn.training.blend import ENCODER, FAST_STAGE, Blend, Logits, Signals, Stage, blend_stages, to_probabilities
from keras_mvn.training.job import Job
from keras_mvn.training.rows import Origin, Rows
from keras_mvn.training.thresholds import choose_thresholds

logger = logging.getLogger(__name__)

# A frozen encoder that lowers the validation loss by less than this fraction is not worth its size.
LEAST_ENCODER_GAIN = 0.01


class Outputs(NamedTuple):
    """What the branches say of some rows."""

    logits: Logits
    signals: Signals

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        by_field = zip(*parts, strict=True)
        return cls(*({name: np.concatenate([each[name] for each in part]) for name in part[0]} for part in by_field))


class StageCalibration(NamedTuple):
    """What is added to the classes' logits in one stage, and how that stage tells unknown texts."""

    offset: np.ndarray
    unknown: UnknownScore


class Answers(NamedTuple):
    probabilities: np.ndarray
    is_unknown: np.ndarray


@dataclass(frozen=True)
class Calibration:
    """Without validation rows, the fields from `loss` on are empty.

    Attributes:
        weights: Each classifier's weight in its stage's blend.
        stages: Those that the model keeps.
        gate: The fast stage's confidence below which a text is passed on.
        thresholds: Where texts have several labels, the probability from which each applies.
        loss, probabilities: Those of all stages together, on `Rows.scored`.
        missed: The classes that are mostly missed, as `TrainingReport` has them.
    """

    weights: dict[str, float]
    stages: dict[Stage, StageCalibration]
    gate: float
    thresholds: np.ndarray
    loss: float | None = None
    probabilities: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    efforts: dict[str, EffortScores] = field(default_factory=dict)
    missed: dict[str, tuple[int, int]] = field(default_factory=dict)


def calibrate(
    job: Job, outputs: Outputs, defaults: dict[str, float], out_of_scope: Outputs | None = None
) -> Calibration:
    """`outputs` are those of `job.rows.scored`, and `defaults` the weights that the blend starts from."""
    rows = job.rows
    if not len(rows.scored):
        return _without_validation(job, defaults)
    blends = blend_stages(rows, rows.scored, outputs.logits, defaults)
    if job.frozen_encoder and not job.start and _adds_nothing(blends):
        logger.info("The encoder adds nothing on the validation rows, so the model has only its fast stage.")
        del blends["encoder"]
    whole = blends.get("encoder", blends["fast"])
    weights = {name: weight for blend in blends.values() for name, weight in blend.weights.items()}
    balance = _balance(job, whole)

    stages: dict[Stage, StageCalibration] = {}
    answers: dict[Stage, Answers] = {}
    for stage, blend in blends.items():
        logits = blend.logits + balance
        signals = _signals(stage, outputs, logits, rows)
        if len(logits) < unknown.FEWEST_ROWS:
            score = _default_unknown_score(job, stage) if unknown.has_words(signals) else familiarity.NEVER_UNKNOWN
        else:
            other = out_of_scope and _signals(
                stage, out_of_scope, _blended(stage, out_of_scope, blends) + balance, rows
            )
            score = unknown.fit_unknown_score(signals, rows.num_classes, other)
        # The encoder stage gets the fast stage's logits with the balance in them, and adds only what is missing.
        stages[stage] = StageCalibration(blend.offset + balance * (1 - blend.weights.get(FAST_STAGE, 0)), score)
        answers[stage] = _answers(logits, np.asarray(score(signals)), rows.multi_label)

    confidence_needed, passed_on = _route(job, answers)
    by_effort = {effort: _select(passed, answers) for effort, passed in passed_on.items()}
    default, truth = by_effort.get(job.effort, answers["fast"]).probabilities, rows.targets[rows.scored].toarray() > 0
    thresholds = np.array(choose_thresholds(default, truth, rows.always_labelled) if rows.multi_label else 0.5)
    return Calibration(
        weights=weights,
        stages=stages,
        gate=confidence_needed,
        thresholds=thresholds,
        loss=whole.loss,
        probabilities=to_probabilities(whole.logits + balance, rows.multi_label),
        efforts={e: _scores(rows, by_effort[e], truth, thresholds, passed) for e, passed in passed_on.items()},
        missed=missed_classes(_chosen(rows, default, thresholds), truth, rows.classes),
    )


def _adds_nothing(blends: dict[Stage, Blend]) -> bool:
    can_tell = len(blends["fast"].logits) >= gate.FEWEST_ROWS
    return can_tell and blends["encoder"].loss > (1 - LEAST_ENCODER_GAIN) * blends["fast"].loss


def _balance(job: Job, blend: Blend) -> np.ndarray:
    """Stated class weights already say what each class is worth, and several labels have thresholds instead."""
    rows = job.rows
    labelled = rows.of_origin(rows.training_and_held_out, Origin.LABELLED)
    if rows.multi_label or job.settings.class_weight or not len(labelled):
        return np.zeros(rows.num_classes)
    sizes = np.bincount(rows.labels[labelled], rows.weights[labelled], rows.num_classes)
    return balancing_offsets(blend.logits, rows.labels[rows.scored], rows.weights[rows.scored], sizes)


def _blended(stage: Stage, outputs: Outputs, blends: dict[Stage, Blend]) -> np.ndarray:
    fast = blends["fast"].apply(outputs.logits)
    return fast if stage == "fast" else blends[stage].apply({**outputs.logits, FAST_STAGE: fast})


def _signals(stage: Stage, outputs: Outputs, logits: np.ndarray, rows: Rows) -> Signals:
    """Those that a stage of the finished model has at hand."""
    lacking = NEARNESS if stage == "fast" else ANY_KNOWN_WORD
    own = {name: values for name, values in outputs.signals.items() if name != lacking}
    return own | {EVIDENCE: np.asarray(familiarity.evidence(logits.astype(np.float32), rows.multi_label))}


def _answers(logits: np.ndarray, unknown_scores: np.ndarray, multi_label: bool) -> Answers:
    shown = logits if multi_label else np.asarray(familiarity.lowered(logits.astype(np.float32), unknown_scores))
    return Answers(to_probabilities(shown, multi_label), unknown_scores >= UNKNOWN_FROM)


def _route(job: Job, answers: dict[Stage, Answers]) -> tuple[float, dict[Effort, np.ndarray]]:
    """The gate, and for each effort which rows reach the encoder stage."""
    fast, multi_label = answers["fast"], job.rows.multi_label
    none = np.zeros(len(fast.is_unknown), bool)
    if "encoder" not in answers:
        return gate.OPEN, {"fast": none}
    # Unknown texts are passed on whatever their confidence, so the gate has nothing to gain on them.
    at_stake = np.where(fast.is_unknown[:, None], fast.probabilities, answers["encoder"].probabilities)
    needed = gate.choose_gate(fast.probabilities, at_stake, multi_label, _default_gate(job))
    is_unsure = np.asarray(gate_confidence(fast.probabilities, multi_label)) < needed
    return needed, {"fast": none, "auto": is_unsure | fast.is_unknown, "full": ~none}


def _select(passed_on: np.ndarray, answers: dict[Stage, Answers]) -> Answers:
    fast, full = answers["fast"], answers.get("encoder", answers["fast"])
    probabilities = np.where(passed_on[:, None], full.probabilities, fast.probabilities)
    return Answers(probabilities, np.where(passed_on, full.is_unknown, fast.is_unknown))


def _chosen(rows: Rows, probabilities: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    if rows.multi_label:
        return np.asarray(choose_labels(probabilities.astype(np.float32), thresholds, rows.always_labelled))
    return probabilities.argmax(axis=1)[:, None] == np.arange(rows.num_classes)


def _scores(
    rows: Rows, answers: Answers, truth: np.ndarray, thresholds: np.ndarray, passed_on: np.ndarray
) -> EffortScores:
    """The precision curve has an entry for each label that is given to a known text."""
    probabilities = answers.probabilities
    given = _chosen(rows, probabilities, thresholds) & ~answers.is_unknown[:, None]
    is_right = truth[np.arange(len(truth)), probabilities.argmax(axis=1)]
    return EffortScores(
        rows=len(truth),
        accuracy=float(np.average(is_right, weights=rows.weights[rows.scored])),
        passed_on=float(passed_on.mean()),
        precision_curve=precision_curve(probabilities[given], truth[given]) if given.any() else [],
    )


def _default_gate(job: Job) -> float:
    return job.start.model.encoder.gate if job.start and job.start.model.encoder else gate.OPEN


def _default_unknown_score(job: Job, stage: Stage) -> UnknownScore:
    if job.start:
        return (job.start.model if stage == "fast" else job.start.model.encoder).unknown  # type: ignore[union-attr]
    has_guard = stage == "fast" and job.rows.is_real.any()
    return familiarity.UNKNOWN_WITHOUT_KNOWN_WORDS if has_guard else familiarity.NEVER_UNKNOWN


def _without_validation(job: Job, defaults: dict[str, float]) -> Calibration:
    """The defaults or, in a continued run, what the earlier model had."""
    names: list[Stage] = ["fast", "encoder"] if ENCODER in defaults else ["fast"]
    if job.start is None:
        stages = {stage: StageCalibration(np.zeros(()), _default_unknown_score(job, stage)) for stage in names}
        return Calibration(defaults, stages, _default_gate(job), np.array(0.5))
    model, places = job.start.model, class_positions(job.start.classes, job.rows.classes)

    def for_each_class(earlier: np.ndarray) -> np.ndarray:
        values = np.full(job.rows.num_classes, np.median(earlier))
        values[places] = earlier
        return values

    offsets = {"fast": model.offset, "encoder": model.encoder.offset if model.encoder else model.offset}
    stages = {s: StageCalibration(for_each_class(offsets[s]), _default_unknown_score(job, s)) for s in names}
    return Calibration(defaults, stages, _default_gate(job), for_each_class(model.thresholds))
