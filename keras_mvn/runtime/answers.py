"""From probabilities to labels, and to the columns that `predict` writes."""

from collections.abc import Sequence

import numpy as np

from keras_mvn.data.examples import object_column


def blank_rows(texts: Sequence[str]) -> list[int]:
    """The positions of the texts that are empty or hold only white space."""
    if all(texts) and not any(map(str.isspace, texts)):
        return []
    return [row for row, text in enumerate(texts) if not text.strip()]


def best_labels(
    probabilities: np.ndarray, classes: np.ndarray, min_confidence: float | None, blank: Sequence[int] = ()
) -> np.ndarray:
    """Each text's likeliest label, or None where its confidence is too low or its position is in `blank`."""
    labels = classes[probabilities.argmax(axis=1)]
    if min_confidence is None and not blank:
        return labels
    labels = labels.astype(object)
    labels[probabilities.max(axis=1) < (min_confidence or 0)] = None
    labels[list(blank)] = None
    return labels


def ranked_columns(
    probabilities: np.ndarray, classes: np.ndarray, top_k: int, min_confidence: float | None
) -> dict[str, np.ndarray]:
    """`prediction` and `confidence`, then `prediction_2`, `confidence_2` and so on up to `top_k`."""
    columns = {
        "prediction": best_labels(probabilities, classes, min_confidence),
        "confidence": probabilities.max(axis=1),
    }
    if top_k > 1:
        ranks = np.argsort(-probabilities, axis=1, kind="stable")[:, 1:top_k]
        for number, rank in enumerate(ranks.T, 2):
            columns[f"prediction_{number}"] = classes[rank]
            columns[f"confidence_{number}"] = probabilities[np.arange(len(rank)), rank]
    return columns


def label_set_columns(
    probabilities: np.ndarray, chosen: np.ndarray, classes: np.ndarray, separator: str | None = None
) -> dict[str, np.ndarray]:
    """Each text's labels, likeliest first, and their probabilities: as arrays, or joined by `separator`."""
    rows, places = np.nonzero(chosen)
    places = places[np.lexsort((-probabilities[rows, places], rows))]
    ends = np.cumsum(np.bincount(rows, minlength=len(probabilities)))

    def column(values: np.ndarray) -> np.ndarray:
        cells = np.split(values, ends)[:-1]
        return object_column([separator.join(map(str, cell)) for cell in cells] if separator else cells)

    return {"prediction": column(classes[places]), "confidence": column(probabilities[rows, places])}
