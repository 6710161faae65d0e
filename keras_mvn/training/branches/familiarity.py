"""The branches that give no logits, only signals of how familiar a text is."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.utils.extmath import randomized_svd

from keras_mvn.models.familiarity import NEARNESS, TrainingSubspace
from keras_mvn.models.familiarity_guard import FamiliarityGuard
from keras_mvn.training.blend import Signals
from keras_mvn.training.branches.branch import Branch
from keras_mvn.training.branches.encoder_head import EncoderHeadBranch
from keras_mvn.training.job import Job

# With several texts for each direction, the subspace gives away no text's own embedding.
MOST_DIRECTIONS, FEWEST_TEXTS_PER_DIRECTION = 8, 3
MOST_TEXTS = 4000


class KnownTokensBranch(Branch):
    """Notes which tokens the real training texts have."""

    @classmethod
    def is_used_by(cls, job: Job) -> bool:
        if job.start and job.rehearses:  # A model that kept no such note cannot tell which words its texts had.
            return job.start.model.guard is not None
        return bool(job.rows.is_real.any())

    def refit(self, rows: np.ndarray, is_final: bool = False) -> None:
        job = self.job
        seen = job.corpus.tokens_outside(np.setdiff1d(np.arange(len(job.rows.labels)), rows[job.rows.is_real[rows]]))
        if job.start and (earlier := job.start.model.guard):
            seen[: len(earlier.seen)] |= earlier.seen
        self._guard = FamiliarityGuard.of(job.reader.tokenizer.get_vocabulary(), seen)

    def signals(self, rows: np.ndarray) -> Signals:
        return self.job.corpus.map_named(self._guard, rows)

    def parts(self, weights: Mapping[str, float]) -> dict[str, Any]:
        return {"guard": self._guard}


class SubspaceBranch(Branch):
    """Finds the main directions of the training texts' embeddings. An off-topic text lies far from them."""

    stage = "encoder"

    @classmethod
    def is_used_by(cls, job: Job) -> bool:
        return job.frozen_encoder is not None and bool(job.rows.is_real.any())

    def fit(self, earlier: Sequence[Branch]) -> None:
        self._head = next(branch for branch in earlier if isinstance(branch, EncoderHeadBranch))
        super().fit(earlier)

    def refit(self, rows: np.ndarray, is_final: bool = False) -> None:
        job, rows = self.job, np.intersect1d(rows, self._head.encoded)
        rows = rows[job.rows.is_real[rows]] if job.rows.is_real[rows].any() else rows
        vectors = self._head.vectors_of(rows[:: len(rows) // MOST_TEXTS + 1])
        centre, directions = vectors.mean(axis=0), np.zeros((vectors.shape[1], 0), np.float32)
        stage = job.start.model.encoder if job.start and job.rehearses else None
        if stage and (earlier := stage.subspace):  # The new rows add directions to the earlier ones.
            centre, directions = earlier.centre.numpy(), earlier.directions.numpy()
        rest = (vectors - centre) - (vectors - centre) @ directions @ directions.T
        room = len(centre) // 2 - directions.shape[1]
        if (count := min(MOST_DIRECTIONS, len(vectors) // FEWEST_TEXTS_PER_DIRECTION, room)) > 0:
            directions = np.hstack([directions, randomized_svd(rest, count, random_state=0)[2].T])
        directions = directions if directions.size else np.zeros((len(centre), 1), np.float32)
        self._subspace = TrainingSubspace(*directions.shape, name="subspace")
        self._subspace.centre.assign(centre)
        self._subspace.directions.assign(directions)

    def signals(self, rows: np.ndarray) -> Signals:
        return {NEARNESS: self._subspace(self._head.vectors_of(rows)).numpy()}

    def parts(self, weights: Mapping[str, float]) -> dict[str, Any]:
        return {"subspace": self._subspace}
