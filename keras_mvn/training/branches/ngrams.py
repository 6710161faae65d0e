"""The n-gram branch of a run: linear classifiers over tokens and token pairs, which become one table."""

import math
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

import numpy as np

from keras_mvn.training.blend import Logits
from keras_mvn.training.branches.branch import Branch
from keras_mvn.training.branches.ngram_fit import NAIVE_BAYES, REGRESSION, RIDGE, SVM, NgramFit, fit_ngrams
from keras_mvn.training.branches.ngram_update import UPDATED, update_ngrams
from keras_mvn.training.job import Job
from keras_mvn.training.loop.checkpoints import Checkpoints

# liblinear has one random state for the whole process, so fits take turns.
_ONE_FIT_AT_A_TIME = threading.Lock()


class NgramsBranch(Branch):
    """It is fitted in the background, on the core that a network leaves half idle."""

    def __init__(self, job: Job, checkpoints: Checkpoints) -> None:
        super().__init__(job, checkpoints)
        self._fits: dict[bytes, Future[NgramFit]] = {}
        # A fresh fit needs the earlier rows. It also has no teacher, so it would need a student calibrated anew.
        is_student = job.start is not None and RIDGE in job.start.report.blend
        self._updates = job.rehearses or (is_student and not len(job.rows.validation))
        self._corpus = job.corpus  # Tokenised now, before another thread could start to.

    @classmethod
    def is_used_by(cls, job: Job) -> bool:
        return job.settings.ngrams

    def refit(self, rows: np.ndarray, is_final: bool = False) -> None:
        if rows.tobytes() not in self._fits:
            future = self._fits.setdefault(rows.tobytes(), Future())
            # A daemon thread, so that Ctrl-C need not wait for it.
            threading.Thread(target=self._fit_into, args=(future, rows), daemon=True).start()
        self._latest = self._fits[rows.tobytes()]

    def _fit_into(self, future: Future[NgramFit], rows: np.ndarray) -> None:
        try:
            with _ONE_FIT_AT_A_TIME:
                future.set_result((update_ngrams if self._updates else fit_ngrams)(self.job, rows))
        except Exception as error:  # Whoever asks for the result gets it.
            future.set_exception(error)

    def logits(self, rows: np.ndarray) -> Logits:
        return self._latest.result().logits(self._corpus, rows)

    def default_weights(self) -> dict[str, float]:
        """Where fitted weights tend to lie. With few rows the network overfits, and the SVM makes up for it."""
        if self._updates:
            return {UPDATED: 1.0}
        job = self.job
        weights = {SVM: (1.5 - 0.9 * job.trust_in_network) * math.log(job.rows.num_classes), NAIVE_BAYES: 0.4}
        if job.rows.has_many_classes:
            weights = {REGRESSION: 1.5}
        elif job.rows.has_soft_labels:
            weights[RIDGE] = 0.2
        earlier = job.start.report.blend if job.start and RIDGE not in job.start.report.blend else {}
        return {name: earlier.get(name, weight) for name, weight in weights.items()}

    def parts(self, weights: Mapping[str, float]) -> dict[str, Any]:
        return {"ngrams": self._latest.result().layer(weights)}
