"""From a model's outputs to labels, and to the columns that `predict` writes."""

from collections.abc import Sequence

import numpy as np

from keras_mvn.data.examples import object_column
from keras_mvn.runtime.decisions import Abstention
from keras_mvn.runtime.predictor import Prediction

Columns = dict[str, np.ndarray]


def blank_rows(texts: Sequence[str]) -> list[int]:
    """The positions of the texts that are empty or hold only white space."""
    if all(texts) and not any(map(str.isspace, texts)):
        return []
    return [row for row, text in enumerate(texts) if not text.strip()]


def labels_for(
    texts: Sequence[str], prediction: Prediction, classes: np.ndarray, abstention: Abstention | None
) -> np.ndarray:
    """Each text's label, or the list of its labels. A blank text gets none, and so does one that is abstained on."""
    if prediction.chosen is None:
        return _best_labels(prediction, classes, abstention, blank_rows(texts))
    prediction.chosen[blank_rows(texts)] = False
    return object_column([labels.tolist() for labels in _label_sets(prediction, classes, abstention)["prediction"]])


def answer_columns(
    prediction: Prediction,
    classes: np.ndarray,
    abstention: Abstention | None,
    top_k: int = 1,
    label_separator: str | None = None,
) -> Columns:
    """`prediction` and `confidence`; `prediction_2`, `confidence_2` and so on up to `top_k`; and any `abstained`.

    With several labels a text and a `top_k` of 1, a cell holds all of a text's labels or their probabilities: as an
    array, or joined by `label_separator`.
    """
    probabilities = prediction.probabilities
    if prediction.chosen is not None and top_k == 1:
        columns = _label_sets(prediction, classes, abstention, label_separator)
    else:
        columns = {"prediction": _best_labels(prediction, classes, abstention), "confidence": probabilities.max(axis=1)}
    if top_k > 1:
        ranks = np.argsort(-probabilities, axis=1, kind="stable")[:, 1:top_k]
        for number, rank in enumerate(ranks.T, 2):
            columns[f"prediction_{number}"] = classes[rank]
            columns[f"confidence_{number}"] = probabilities[np.arange(len(rank)), rank]
    if abstention is not None:
        columns["abstained"] = _reasons(prediction, abstention)
    return columns


def details(
    texts: Sequence[str], prediction: Prediction, classes: np.ndarray, abstention: Abstention | None
) -> Columns:
    """The columns of `TextClassifier.predict_details`."""
    return {
        "prediction": labels_for(texts, prediction, classes, abstention),
        "confidence": prediction.probabilities.max(axis=1),
        "abstained": _reasons(prediction, abstention or Abstention()),
        "unknown": prediction.unknown,
        "stage": np.where(prediction.passed_on, "encoder", "fast"),
    }


def _reasons(prediction: Prediction, abstention: Abstention) -> np.ndarray:
    reasons = abstention.reasons(prediction)
    return np.where(reasons == "", np.array(None), reasons)


def _best_labels(
    prediction: Prediction, classes: np.ndarray, abstention: Abstention | None, blank: Sequence[int] = ()
) -> np.ndarray:
    labels = classes[prediction.probabilities.argmax(axis=1)]
    if abstention is None and not blank:
        return labels
    labels = labels.astype(object)
    labels[list(blank)] = None
    if abstention is not None:
        labels[abstention.reasons(prediction) != ""] = None
    return labels


def _label_sets(
    prediction: Prediction, classes: np.ndarray, abstention: Abstention | None, separator: str | None = None
) -> Columns:
    """Each text's labels, likeliest first, and their probabilities."""
    probabilities = prediction.probabilities
    rows, places = np.nonzero((abstention or Abstention()).label_sets(prediction))
    places = places[np.lexsort((-probabilities[rows, places], rows))]
    ends = np.cumsum(np.bincount(rows, minlength=len(probabilities)))

    def column(values: np.ndarray) -> np.ndarray:
        cells = np.split(values, ends)[:-1]
        return object_column([separator.join(map(str, cell)) for cell in cells] if separator else cells)

    return {"prediction": column(classes[places]), "confidence": column(probabilities[rows, places])}
