"""Scores a network's logits on the validation rows, blended with the n-gram branch as the finished model will be."""

import numpy as np

from keras_mvn.config import Settings
from keras_mvn.training.blend import Blend, fit_blend, usual_blend
from keras_mvn.training.ngram_fit import fit_ngrams
from keras_mvn.training.preparation import TrainingData


class Validation:
    """Holds the n-gram branch of the training rows, which no setting of the network changes."""

    def __init__(self, data: TrainingData, settings: Settings) -> None:
        self.rows = data.validation_rows
        self.labels, self._weights = data.labels[self.rows], data.weights[self.rows]
        self.usual = usual_blend(len(data.training_rows), data.num_classes, settings.ngrams)
        self.ngrams = fit_ngrams(data, data.training_rows, settings.seed) if settings.ngrams else None
        mixtures = ((1, 0), (0, 1)) if len(self.rows) else ()
        self._scores = [data.corpus.map_rows(self.ngrams.branch(*m), self.rows) for m in mixtures if self.ngrams]

    def blend(self, logits: np.ndarray) -> Blend:
        return fit_blend([logits, *self._scores], self.labels, self._weights, self.usual)

    def predictions(self, logits: np.ndarray, blend: Blend) -> np.ndarray:
        return np.tensordot(blend.weights, [logits, *self._scores], 1).argmax(axis=1)
