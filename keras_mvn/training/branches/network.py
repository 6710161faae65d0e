"""The branches that are trained by gradient descent: the fast stage's network, and one on a fine-tuned encoder."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from keras_mvn.config import Settings
from keras_mvn.models import Network
from keras_mvn.training.blend import ENCODER, FAST_STAGE, Blend, Logits, blend_stages
from keras_mvn.training.branches.branch import Branch, default_weights_of, logits_of
from keras_mvn.training.job import Job
from keras_mvn.training.loop.checkpoints import Checkpoints
from keras_mvn.training.loop.epochs import EpochLoop
from keras_mvn.training.loop.steps import NetworkFitter
from keras_mvn.training.readers import Reader

# With `encoder`, these settings are meant for its fine-tuning, and the fast stage keeps its defaults.
FINE_TUNING_SETTINGS = ("learning_rate", "batch_size", "epochs", "patience")


class NetworkBranch(Branch):
    """It stops early on the validation loss of its blend with the branches before it, as the model will use it."""

    name: ClassVar[str] = "network"
    depends_on_network_settings = True

    def __init__(self, job: Job, checkpoints: Checkpoints) -> None:
        super().__init__(job, checkpoints)
        self._reader, settings, earlier = self._starting_point()
        self.fitter = NetworkFitter(job, self._reader, settings, earlier)
        self.loop = EpochLoop(self.name, job, self.fitter, checkpoints)

    @classmethod
    def is_used_by(cls, job: Job) -> bool:
        return True

    def _starting_point(self) -> tuple[Reader, Settings, Network | None]:
        job, unset = self.job, dict.fromkeys(FINE_TUNING_SETTINGS if self.job.tuned_encoder else ())
        return job.reader, job.settings.model_copy(update=unset), job.start.model.network if job.start else None

    def fit(self, earlier: Sequence[Branch]) -> None:
        rows, blended = self.job.rows, [branch for branch in earlier if branch.stage in ("fast", self.stage)]
        defaults = default_weights_of([*blended, self])
        others = functools.cache(lambda: logits_of(blended, rows.validation))

        def judge(logits: np.ndarray) -> Blend:
            return blend_stages(rows, rows.validation, {self.name: logits, **others()}, defaults)[self.stage]

        self.loop.select(judge)

    def refit(self, rows: np.ndarray, is_final: bool = False) -> None:
        self.loop.repeat(rows, is_final)

    def logits(self, rows: np.ndarray) -> Logits:
        return {self.name: self.fitter.logits(self.loop.weights, rows)}

    def default_weights(self) -> dict[str, float]:
        job = self.job
        if job.start:
            return {self.name: job.start.report.blend[self.name]}
        return {self.name: 0.55 * job.trust_in_network if job.settings.ngrams else 1.0}

    def parts(self, weights: Mapping[str, float]) -> dict[str, Any]:
        return self._layers() | {"network_weight": weights[self.name]}

    def _layers(self) -> dict[str, Any]:
        return {"tokenizer": self._reader.tokenizer, "network": self.fitter.finished(self.loop.weights)}

    def summary(self) -> dict[str, Any]:
        return {"epochs": self.loop.state.best_epoch, "history": self.loop.state.history}


class FineTunedBranch(NetworkBranch):
    """A view network on a transformer that trains with it. Its epochs are the ones that the report shows."""

    name = ENCODER
    stage = "encoder"

    @classmethod
    def is_used_by(cls, job: Job) -> bool:
        return job.tuned_encoder is not None

    def _starting_point(self) -> tuple[Reader, Settings, Network | None]:
        job = self.job
        assert job.tuned_encoder is not None
        earlier = job.start.model.encoder if job.start else None
        return job.tuned_encoder, job.settings, earlier.network if earlier else None

    def default_weights(self) -> dict[str, float]:
        weights = self.job.start.report.blend if self.job.start else {FAST_STAGE: 0.3, ENCODER: 0.7}
        return {name: weights[name] for name in (FAST_STAGE, ENCODER)}

    def parts(self, weights: Mapping[str, float]) -> dict[str, Any]:
        return self._layers()
