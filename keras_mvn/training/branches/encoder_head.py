"""The encoder stage's default branch: a linear head on the vectors of a frozen encoder."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from keras_mvn.data.labels import class_positions
from keras_mvn.models import EncoderHead
from keras_mvn.training.blend import ENCODER, FAST_STAGE, Logits, to_probabilities
from keras_mvn.training.branches.branch import Branch, default_weights_of, logits_of
from keras_mvn.training.branches.linear_head import LinearHead, fit_head
from keras_mvn.training.branches.name_matching import head_from_names
from keras_mvn.training.job import Job
from keras_mvn.training.loop.checkpoints import Checkpoints
from keras_mvn.training.rows import Origin

logger = logging.getLogger(__name__)

# The encoder reads this many tokens of training texts, and all validation texts.
TOKEN_BUDGET = 1_500_000
MOST_REHEARSED_TEXTS = 2000
ROWS_SCORED_AT_ONCE = 20_000
# With more labelled rows for each class than this, texts that a model labelled are not worth encoding.
ENOUGH_ROWS_PER_CLASS = 50
DEFAULT_WEIGHTS = {FAST_STAGE: 0.4, ENCODER: 0.7}
# The fast stage learns little of a label from its name alone.
WEIGHTS_BY_NAMES = {FAST_STAGE: 0.1, ENCODER: 1.0}


class EncoderHeadBranch(Branch):
    """Encodes each text once. On large data it trains on the rows that the n-gram branch finds hardest.

    Attributes:
        encoded: The rows whose embeddings `vectors_of` has, in ascending order.
        head: The latest fit.
    """

    stage = "encoder"

    def __init__(self, job: Job, checkpoints: Checkpoints) -> None:
        super().__init__(job, checkpoints)
        assert job.frozen_encoder is not None
        self._embedder = job.frozen_encoder
        self._earlier = self._earlier_head()
        rows = job.rows
        self._names = rows.of_origin(rows.training, Origin.LABEL_NAME)
        labelled = self._learnt_from = rows.of_origin(rows.training_and_held_out, Origin.LABELLED)
        if len(labelled) < ENOUGH_ROWS_PER_CLASS * rows.num_classes:
            self._learnt_from = np.union1d(labelled, rows.of_origin(rows.training, Origin.UNLABELLED))
        only_named = np.setdiff1d(rows.labels[self._names], rows.labels[rows.origins == Origin.LABELLED])
        self._leans_on_names = bool(len(only_named)) and not rows.multi_label
        self.encoded, self._vectors = np.zeros(0, int), np.zeros((0, 0))
        self._heads: dict[bytes, LinearHead] = {}

    @classmethod
    def is_used_by(cls, job: Job) -> bool:
        return job.frozen_encoder is not None

    def fit(self, earlier: Sequence[Branch]) -> None:
        rows = self.job.rows
        if not len(self.encoded):
            real = self._affordable(np.intersect1d(rows.training, self._learnt_from), earlier)
            generated = rows.of_origin(rows.training, Origin.GENERATED) if self.job.rehearses else real[:0]
            rehearsed = generated[:: len(generated) // MOST_REHEARSED_TEXTS + 1]
            self.encoded = np.unique(np.concatenate([real, rehearsed, self._names, rows.scored, rows.held_out]))
            logger.info("Encoding %d texts with the pretrained encoder.", len(self.encoded))
            self._vectors = np.concatenate(list(map(self._embedder.embed, rows.texts.chunks(self.encoded))))
        self.refit(rows.training)

    def _affordable(self, candidates: np.ndarray, earlier: Sequence[Branch]) -> np.ndarray:
        rows = self.job.rows
        costs = np.concatenate([[], *map(self._embedder.count_tokens, rows.texts.chunks(candidates))])
        if costs.sum() <= TOKEN_BUDGET:
            return candidates
        parts = np.array_split(candidates, len(candidates) // ROWS_SCORED_AT_ONCE + 1)
        margins = np.concatenate([_margins(earlier, part) for part in parts])
        order = np.lexsort((rows.fingerprints[candidates], margins, rows.origins[candidates]))
        return candidates[order[costs[order].cumsum() <= TOKEN_BUDGET]]

    def refit(self, rows: np.ndarray, is_final: bool = False) -> None:
        if rows.tobytes() not in self._heads:
            self._heads[rows.tobytes()] = self._fit_head(np.intersect1d(rows, self.encoded))
        self.head = self._heads[rows.tobytes()]

    def _fit_head(self, chosen: np.ndarray) -> LinearHead:
        rows, near = self.job.rows, self._earlier
        if self._leans_on_names:
            # A head that was fitted freely would never choose a label that has only its name against others' rows.
            chosen = chosen[rows.is_real[chosen]]
            near = head_from_names(self.name_vectors(), self.vectors_of(chosen), self._embedder.encoder.spec.width)
            if not len(chosen):
                return near
        vectors, targets = self.vectors_of(chosen), rows.targets[chosen]
        if self._earlier is not None and self.job.start is not None:
            # Generated texts hold the head to its own earlier answers, and to none for a new class.
            old = class_positions(self.job.start.classes, rows.classes)
            generated = rows.origins[chosen] == Origin.GENERATED
            targets, before = targets.toarray(), self._earlier.logits(vectors[generated])[:, old]
            targets[np.ix_(generated, old)] = to_probabilities(before, rows.multi_label)
        weights, layers = rows.weights[chosen], len(self._embedder.encoder.pooled_layers)
        return fit_head(vectors, targets, rows.num_classes, weights, rows.multi_label, near, layers)

    def name_vectors(self) -> np.ndarray:
        """For each class, the mean embedding of its name and its description, or zeros if it has neither."""
        members = self.job.rows.targets[self._names].T
        return members @ self.vectors_of(self._names) / members.getnnz(axis=1).clip(min=1)[:, None].astype(np.float32)

    def _earlier_head(self) -> LinearHead | None:
        """The head that a run without the earlier rows stays near. A new class starts as an unlikely one."""
        job = self.job
        if not (job.rehearses and job.start and job.start.model.encoder):
            return None
        head, old = job.start.model.encoder.network, class_positions(job.start.classes, job.rows.classes)
        earlier = LinearHead(head.kernel.numpy(), head.bias.numpy(), head.centre.numpy())
        kernel = np.zeros((len(earlier.kernel), job.rows.num_classes), np.float32)
        bias = np.full(job.rows.num_classes, earlier.logits(earlier.centre).min())
        kernel[:, old], bias[old] = earlier.kernel, earlier.bias
        return LinearHead(kernel, bias, earlier.centre)

    def vectors_of(self, rows: np.ndarray) -> np.ndarray:
        return self._vectors[np.searchsorted(self.encoded, rows)]

    def logits(self, rows: np.ndarray) -> Logits:
        return {ENCODER: self.head.logits(self.vectors_of(rows))}

    def default_weights(self) -> dict[str, float]:
        defaults = WEIGHTS_BY_NAMES if self._leans_on_names else DEFAULT_WEIGHTS
        weights = self.job.start.report.blend if self.job.start else defaults
        return {name: weights[name] for name in DEFAULT_WEIGHTS}

    def parts(self, weights: Mapping[str, float]) -> dict[str, Any]:
        network = EncoderHead(self._embedder.encoder, self.job.rows.num_classes, name="head")
        for name, values in vars(self.head).items():
            getattr(network, name).assign(values)
        return {"tokenizer": self._embedder.tokenizer, "network": network}


def _margins(branches: Sequence[Branch], rows: np.ndarray) -> np.ndarray:
    """By how much each row's likeliest class leads the next. It is 0 if there is no branch to ask."""
    weights, logits = default_weights_of(branches), logits_of(branches, rows)
    blended = sum((weights[name] * logits[name] for name in logits), np.zeros((len(rows), 2))[:, :1])
    return np.ptp(np.sort(blended, axis=1)[:, -2:], axis=1)
