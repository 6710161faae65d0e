"""Scores a network's logits on the validation rows, blended with the n-gram branch as the finished model will be."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property

import numpy as np

from keras_mvn.config import Settings
from keras_mvn.models.familiarity_guard import FamiliarityGuard
from keras_mvn.runtime.abstention import precision_curve
from keras_mvn.training.blend import USUAL_IMITATION, Blend, fit_blend, to_probabilities, usual_blend
from keras_mvn.training.continuation import inherited_blend
from keras_mvn.training.ngram_fit import NgramFit, fit_ngrams
from keras_mvn.training.ngram_update import update_ngrams
from keras_mvn.training.thresholds import choose_thresholds
from keras_mvn.training.training_data import TrainingData

# Where this share of held-out texts, and this many, share no word with the rest, that is normal for the data.
USUAL_UNFAMILIAR_SHARE, USUAL_UNFAMILIAR_ROWS = 0.02, 5
# The branch takes one core, and the network leaves one half idle. Fits take turns: liblinear has one seed.
_BESIDE_THE_NETWORK = ThreadPoolExecutor(1)


class Validation:
    """Holds the n-gram branch of the training rows, which no setting of the network changes."""

    def __init__(self, data: TrainingData, settings: Settings) -> None:
        self._data, self._settings, self.rows = data, settings, data.validation_rows
        self.labels, self._targets = data.labels[self.rows], data.targets[self.rows].toarray()
        if data.start:
            self.usual = inherited_blend(data.start, data.classes)
        else:
            self.usual = usual_blend(len(data.training_rows), data.num_classes, settings.ngrams, bool(settings.encoder))
            if settings.ngrams and data.has_soft_labels:
                self.usual = Blend((*self.usual.weights, USUAL_IMITATION))
        sizes = data.targets.getnnz(axis=1)[data.training_rows[: data.labelled_rows]]
        self.at_least_one = data.multi_label and bool(sizes.all())
        if data.start:
            self.at_least_one &= data.start.model.at_least_one
        if data.teacher:
            self.at_least_one = data.teacher.model.at_least_one
        self.ngrams = self.start_ngrams(data.training_rows)

    @cached_property
    def _scores(self) -> list[np.ndarray]:
        fit = self.ngrams.result()
        branches = (fit.branch(*alone) for alone in np.eye(len(fit.tables))) if fit else ()
        return [self._data.corpus.map_rows(branch, self.rows) for branch in branches]

    def start_ngrams(self, rows: np.ndarray) -> Future[NgramFit | None]:
        return _BESIDE_THE_NETWORK.submit(self._fit_ngrams, rows)

    def _fit_ngrams(self, rows: np.ndarray) -> NgramFit | None:
        if not self._settings.ngrams:
            return None
        return (
            update_ngrams(self._data, rows) if self._data.replays else fit_ngrams(self._data, rows, self._settings.seed)
        )

    def blend(self, logits: np.ndarray) -> Blend:
        data = self._data
        blend = fit_blend([logits, *self._scores], self._targets, data.weights[self.rows], self.usual, data.multi_label)
        if not np.isfinite(blend.loss or 0):
            return blend
        probabilities = self.probabilities(logits, blend)
        if data.multi_label:
            return replace(blend, thresholds=choose_thresholds(probabilities, self._targets > 0, self.at_least_one))
        right = probabilities.argmax(axis=1) == self.labels
        return replace(blend, precision_curve=precision_curve(probabilities.max(axis=1), right))

    def probabilities(self, logits: np.ndarray, blend: Blend) -> np.ndarray:
        blended = np.tensordot(blend.weights, [logits, *self._scores], 1) + blend.offset
        return to_probabilities(blended, self._data.multi_label)

    def guard(self, refitted: bool) -> FamiliarityGuard | None:
        """None where unfamiliar texts are normal, and for an encoder, which knows more words than it trained on."""
        data = self._data
        earlier = data.start.model.guard if data.start else None
        if data.multi_label or self._settings.encoder or (data.start and earlier is None):
            return None

        def guard_without(rows: np.ndarray) -> FamiliarityGuard:
            seen = data.corpus.tokens_outside(np.union1d(rows, np.flatnonzero(data.invented)))
            if earlier is not None:
                seen[: len(earlier.seen)] |= earlier.seen
            return FamiliarityGuard.of(data.tokenizer.get_vocabulary(), seen)

        guard = guard_without(self.rows)
        unfamiliar = (~data.corpus.map_rows(guard.is_familiar, self.rows)).sum() if len(self.rows) else 0
        if unfamiliar >= max(USUAL_UNFAMILIAR_ROWS, USUAL_UNFAMILIAR_SHARE * len(self.rows)):
            return None
        return guard_without(self.rows[:0]) if refitted else guard
