"""All that validation rows decide about a model: the blend's weights, the gate and the thresholds, and its scores."""

import logging
from dataclasses import dataclass, field

import numpy as np

from keras_mvn.config import Effort
from keras_mvn.data.labels import class_positions
from keras_mvn.models.text_model import choose_labels, gate_confidence
from keras_mvn.report import EffortScores
from keras_mvn.runtime.abstention import precision_curve
from keras_mvn.training import gate
from keras_mvn.training.balance import balancing_offsets, missed_classes
from keras_mvn.training.blend import ENCODER, FAST_STAGE, Blend, Logits, Stage, blend_stages, to_probabilities
from keras_mvn.training.job import Job
from keras_mvn.training.rows import Origin, Rows
from keras_mvn.training.thresholds import choose_thresholds

logger = logging.getLogger(__name__)

# A frozen encoder that lowers the validation loss by less than this fraction is not worth its size.
LEAST_ENCODER_GAIN = 0.01


@dataclass(frozen=True)
class Calibration:
    """Without validation rows, the fields from `loss` on are empty.

    Attributes:
        weights: Each classifier's weight in its stage's blend.
        offsets: For each stage that the model keeps, what is added to the classes' logits.
        gate: The fast stage's confidence below which a text is passed on.
        thresholds: Where texts have several labels, the probability from which each applies.
        loss, probabilities: Those of all stages together, on `Rows.scored`.
        missed: The classes that are mostly missed, as `TrainingReport` has them.
    """

    weights: dict[str, float]
    offsets: dict[Stage, np.ndarray]
    gate: float
    thresholds: np.ndarray
    loss: float | None = None
    probabilities: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    efforts: dict[str, EffortScores] = field(default_factory=dict)
    missed: dict[str, tuple[int, int]] = field(default_factory=dict)

    @property
    def stages(self) -> list[Stage]:
        return list(self.offsets)


def calibrate(job: Job, parts: list[Logits], defaults: dict[str, float]) -> Calibration:
    """`parts` hold the logits of the validation rows, and then those of each fold."""
    rows, scored = job.rows, job.rows.scored
    if not len(scored):
        return _without_validation(job, defaults)
    logits = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    blends = blend_stages(rows, scored, logits, defaults)
    if job.frozen_encoder and not job.start and _adds_nothing(blends):
        logger.info("The encoder adds nothing on the validation rows, so the model has only its fast stage.")
        del blends["encoder"]
    whole = blends.get("encoder", blends["fast"])
    balance = _balance(job, whole)
    fast, full = (to_probabilities(blend.logits + balance, rows.multi_label) for blend in (blends["fast"], whole))

    offsets: dict[Stage, np.ndarray] = {"fast": blends["fast"].offset + balance}
    passed_on: dict[Effort, np.ndarray] = {"fast": np.zeros(len(scored), bool)}
    confidence_needed = gate.OPEN
    if "encoder" in blends:
        offsets["encoder"] = whole.offset + balance * (1 - whole.weights[FAST_STAGE])
        confidence_needed = gate.choose_gate(fast, full, rows.multi_label)
        is_unsure = np.asarray(gate_confidence(fast, rows.multi_label)) < confidence_needed
        passed_on |= {"auto": is_unsure, "full": np.ones(len(scored), bool)}
    answers = {effort: np.where(passed[:, None], full, fast) for effort, passed in passed_on.items()}

    default, truth = answers.get(job.effort, fast), rows.targets[scored].toarray() > 0
    thresholds = np.array(choose_thresholds(default, truth, rows.always_labelled) if rows.multi_label else 0.5)
    found = np.asarray(
        choose_labels(default.astype(np.float32), thresholds if rows.multi_label else 2, rows.always_labelled)
    )
    return Calibration(
        weights={name: weight for blend in blends.values() for name, weight in blend.weights.items()},
        offsets=offsets,
        gate=confidence_needed,
        thresholds=thresholds,
        loss=whole.loss,
        probabilities=full,
        efforts={effort: _scores(rows, answers[effort], passed) for effort, passed in passed_on.items()},
        missed=missed_classes(found, truth, rows.classes),
    )


def _adds_nothing(blends: dict[Stage, Blend]) -> bool:
    can_tell = len(blends["fast"].logits) >= gate.FEWEST_ROWS
    return can_tell and blends["encoder"].loss > (1 - LEAST_ENCODER_GAIN) * blends["fast"].loss


def _balance(job: Job, blend: Blend) -> np.ndarray:
    """Stated class weights already say what each class is worth, and several labels have thresholds instead."""
    rows = job.rows
    if rows.multi_label or job.settings.class_weight:
        return np.zeros(rows.num_classes)
    labelled = rows.of_origin(rows.training_and_held_out, Origin.LABELLED)
    sizes = np.bincount(rows.labels[labelled], rows.weights[labelled], rows.num_classes)
    return balancing_offsets(blend.logits, rows.labels[rows.scored], rows.weights[rows.scored], sizes)


def _scores(rows: Rows, probabilities: np.ndarray, passed_on: np.ndarray) -> EffortScores:
    right = np.asarray(rows.targets[rows.scored, probabilities.argmax(axis=1)])[0] > 0
    return EffortScores(
        accuracy=float(np.average(right, weights=rows.weights[rows.scored])),
        passed_on=float(passed_on.mean()),
        precision_curve=[] if rows.multi_label else precision_curve(probabilities.max(axis=1), right),
    )


def _without_validation(job: Job, defaults: dict[str, float]) -> Calibration:
    """The defaults or, in a continued run, what the earlier model had."""
    stages: list[Stage] = ["fast", "encoder"] if ENCODER in defaults else ["fast"]
    if job.start is None:
        return Calibration(defaults, dict.fromkeys(stages, np.zeros(())), gate.OPEN, np.array(0.5))
    model, places = job.start.model, class_positions(job.start.classes, job.rows.classes)

    def for_each_class(earlier: np.ndarray) -> np.ndarray:
        values = np.full(job.rows.num_classes, np.median(earlier))
        values[places] = earlier
        return values

    owners = {"fast": model, "encoder": model.encoder}
    offsets = {stage: for_each_class(owners[stage].offset) for stage in stages}  # type: ignore[union-attr]
    return Calibration(
        defaults, offsets, model.encoder.gate if model.encoder else gate.OPEN, for_each_class(model.thresholds)
    )
