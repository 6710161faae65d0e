"""The four signatures of the TF Serving export, as NumPy arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .decisions import Abstention
from .predictor import Effort, Prediction, Predictor

DEFAULT_TOP_K = 5
WARM_UP_TEXTS = ["A short text.", "A longer text follows. It has several sentences! " * 8]

Outputs = dict[str, np.ndarray]


class OutputSpec(NamedTuple):
    """An output's type, "string" or "float32", and its shape, with -1 for a size that varies."""

    dtype: str
    shape: tuple[int, ...]


class Signatures:
    """Each signature maps a list of texts to named arrays with a row for each text. Strings come in object arrays.

    Args:
        predictor: The model.
        top_k: How many labels the `top_k` signature gives, if the model has as many.
        abstention: Where `serving_default` answers with an empty label. It then has an output that says why.
        effort: Which texts reach the encoder stage. By default, the model's own setting decides.
    """

    def __init__(
        self,
        predictor: Predictor,
        top_k: int = DEFAULT_TOP_K,
        abstention: Abstention | None = None,
        effort: Effort | None = None,
    ) -> None:
        self.predictor = predictor
        self.abstention = abstention
        self.effort = predictor.resolve(effort)
        self.may_be_slow = predictor.is_slow(effort)
        self._k = min(top_k, len(predictor.labels))
        self._labels = np.array(predictor.labels, object)

    @property
    def outputs(self) -> dict[str, dict[str, OutputSpec]]:
        """What each signature returns."""

        def strings(*shape: int) -> OutputSpec:
            return OutputSpec("string", (-1, *shape))

        def numbers(*shape: int) -> OutputSpec:
            return OutputSpec("float32", (-1, *shape))

        classes, verdict = len(self._labels), {"label": strings(), "confidence": numbers()}
        label_sets = {"labels": strings(-1)} if self.predictor.multi_label else {}
        reasons = {"abstained": strings()} if self.abstention else {}
        return {
            "serving_default": {**verdict, "probabilities": numbers(classes), **label_sets, **reasons},
            "top_k": {"labels": strings(self._k), "scores": numbers(self._k)},
            "explain": {**verdict, "baseline": numbers(), "words": strings(-1), "scores": numbers(-1)},
            "classify": {"classes": strings(classes), "scores": numbers(classes)},
        }

    def warm_up(self) -> None:
        """Loads every graph that this effort needs, so that no request waits for one."""
        effort: Effort = "fast" if self.effort == "fast" else "full"
        self.predictor.predict(WARM_UP_TEXTS, effort)
        self.predictor.score_words(WARM_UP_TEXTS[:1], effort=effort)

    def serving_default(self, texts: Sequence[str]) -> Outputs:
        """`label`, `confidence` and `probabilities`, and any `labels` (padded with "") and reasons for `abstained`."""
        return self._serving_default(self.predictor.predict(texts, self.effort))

    def _serving_default(self, prediction: Prediction) -> Outputs:
        probabilities = prediction.probabilities
        confidence, label = probabilities.max(axis=1), self._labels[probabilities.argmax(axis=1)]
        outputs = {"label": label, "confidence": confidence, "probabilities": probabilities}
        if self.abstention:
            outputs["abstained"] = self.abstention.reasons(prediction)
            label[outputs["abstained"] != ""] = ""
        if prediction.chosen is not None:
            kept = (self.abstention or Abstention()).label_sets(prediction)
            places, scores = _highest(np.where(kept, probabilities, -1), kept.sum(axis=1).max(initial=1))
            outputs["labels"] = np.where(scores < 0, "", self._labels[places])
        return outputs

    def top_k(self, texts: Sequence[str]) -> Outputs:
        """The likeliest `labels` and their `scores`."""
        return self._top_k(self.predictor.predict(texts, self.effort))

    def _top_k(self, prediction: Prediction) -> Outputs:
        places, scores = _highest(prediction.probabilities, self._k)
        return {"labels": self._labels[places], "scores": scores}

    def explain(self, texts: Sequence[str]) -> Outputs:
        """`label`, `confidence` and `baseline`, with the `words` and their `scores`, padded with "" and 0."""
        found = self.predictor.score_words(texts, effort=self.effort)
        shape = len(texts), max([1, *(len(each.spans) for each in found)])
        words, scores = np.full(shape, "", object), np.zeros(shape, np.float32)
        for row, (text, each) in enumerate(zip(texts, found, strict=True)):
            words[row, : len(each.spans)] = [text[start:end] for start, end in each.spans]
            scores[row, : len(each.spans)] = each.scores
        return {
            "label": self._labels[[each.label for each in found]],
            "confidence": np.array([each.probability for each in found], np.float32),
            "baseline": np.array([each.baseline for each in found], np.float32),
            "words": words,
            "scores": scores,
        }

    def classify(self, texts: Sequence[str]) -> Outputs:
        """All `classes` and their `scores`, as the Classify API gives them."""
        return self._classify(self.predictor.predict(texts, self.effort))

    def _classify(self, prediction: Prediction) -> Outputs:
        scores = prediction.probabilities
        return {"classes": np.tile(self._labels, (len(scores), 1)), "scores": scores}

    def fast_stage(self, signature: str, texts: Sequence[str]) -> Outputs:
        """The outputs of any signature but `explain` without the encoder, and which texts are `passed_on` to it.

        The other texts' outputs are final, so a server can send them without waiting for the encoder.
        """
        shape = {"serving_default": self._serving_default, "top_k": self._top_k, "classify": self._classify}[signature]
        prediction = self.predictor.predict_fast_stage(texts, self.effort)
        return {**shape(prediction), "passed_on": prediction.passed_on}


def _highest(scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions and values of each row's highest scores. Of equal ones, the earlier comes first."""
    places = np.argsort(-scores, axis=1, kind="stable")[:, :count]
    return places, np.take_along_axis(scores, places, axis=1)
