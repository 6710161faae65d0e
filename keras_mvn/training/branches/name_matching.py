"""Classifying texts by their nearness to the labels' names, in the space of a frozen encoder's last layer.

The earlier layers tell a short name from a sentence more than they tell one topic from another.
"""

import numpy as np
from scipy import sparse
from scipy.special import softmax

from keras_mvn.training.branches.linear_head import LinearHead

# The logit of a text whose embedding is that of the label's name.
NAME_LOGIT = 10.0
# In the centre of a head from names, all names together count as this many texts.
NAMES_AS_TEXTS = 3
# The model file holds the centre, from which the embedding of a lone text could be worked out.
FEWEST_TEXTS_IN_CENTRE = 3
# A text's answer is mixed this many times with the mean answer of its neighbours, which has this share.
NEIGHBOURS, HOPS, NEIGHBOURS_SHARE = 10, 10, 0.8
# The centres move this many times. The name and any labelled rows keep this share in each.
ROUNDS, ANCHOR_SHARE = 3, 0.3
# Cosines are divided by these to give logits: for the names, and for the moved centres.
FIRST_TEMPERATURE, TEMPERATURE = 0.05, 0.03
# Below 1, so that a class that starts large does not swallow the others.
FREQUENCY_POWER = 0.5
ROWS_AT_ONCE = 1000


def head_from_names(names: np.ndarray, texts: np.ndarray, layer_width: int) -> LinearHead:
    """A head that gives each text the label whose name is nearest.

    Args:
        names: For each class, the embedding of its name, or zeros if it has none.
        texts: The embeddings of any training texts. They only move the centre.
        layer_width: How many of an embedding's last entries come from the last layer.
    """
    mean_name, offsets = _centred_names(names)
    offsets[:, :-layer_width] = 0
    spread = max(np.linalg.norm(offsets) / np.sqrt(np.count_nonzero(names.any(axis=1))), 1e-3)
    kernel = np.float32(NAME_LOGIT / spread) * _unit(offsets).T
    texts = texts if len(texts) >= FEWEST_TEXTS_IN_CENTRE else texts[:0]
    centre = (texts.sum(axis=0) + NAMES_AS_TEXTS * mean_name) / (len(texts) + NAMES_AS_TEXTS)
    return LinearHead(kernel, -centre @ kernel, centre)


def cluster_around_names(names: np.ndarray, texts: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Each text's probabilities, once the classes' centres have moved from their names to where the texts gather.

    Neighbouring texts share their answers, and the classes' frequencies are estimated, not assumed to be equal.

    Args:
        names: For each class, the last layer's embedding of its name, or zeros if it has none.
        texts: The last layer's embeddings of the texts.
        known: For each text, a row with a 1 for its label, or zeros if it has none.
    """
    (mean_name, offsets), is_known = _centred_names(names), known.any(axis=1, keepdims=True)
    averaging = _neighbour_averaging(_unit(texts - texts.mean(axis=0)))
    # The texts' own mean lies inside the largest class, and alone it would split that class among the others.
    texts = _unit(texts - (texts.mean(axis=0) + mean_name) / 2)
    anchors = _unit(_unit(offsets) + known.T @ texts)

    def shared(logits: np.ndarray) -> np.ndarray:
        probabilities = own = np.where(is_known, known, softmax(logits, axis=1))
        for _ in range(HOPS):
            probabilities = NEIGHBOURS_SHARE * (averaging @ probabilities) + (1 - NEIGHBOURS_SHARE) * own
        return probabilities

    probabilities = shared(texts @ anchors.T / FIRST_TEMPERATURE)
    for _ in range(ROUNDS):
        centres = _unit((1 - ANCHOR_SHARE) * _unit(_sharpened(probabilities).T @ texts) + ANCHOR_SHARE * anchors)
        frequencies = probabilities.mean(axis=0) + 1e-4
        probabilities = shared(texts @ centres.T / TEMPERATURE + FREQUENCY_POWER * np.log(frequencies))
    return _sharpened(probabilities)


def _centred_names(names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the names, and each one's offset from it. A class without a name keeps its zeros."""
    is_named = names.any(axis=1, keepdims=True)
    mean_name = names.sum(axis=0) / max(int(is_named.sum()), 1)
    return mean_name, (names - mean_name) * is_named


def _neighbour_averaging(texts: np.ndarray) -> sparse.csr_array:
    """The matrix that averages over each text, its nearest texts, and those to which it is among the nearest."""
    count = min(NEIGHBOURS + 1, len(texts))
    parts = np.array_split(texts, len(texts) // ROWS_AT_ONCE + 1)
    nearest = np.concatenate([np.argpartition(part @ texts.T, -count, axis=1)[:, -count:].flatten() for part in parts])
    starts = np.arange(0, len(nearest) + 1, count)
    links = sparse.csr_array((np.ones(len(nearest), np.float32), nearest, starts), (len(texts), len(texts)))
    links += links.T
    return sparse.diags_array(1 / links.sum(axis=1)) @ links


def _sharpened(probabilities: np.ndarray) -> np.ndarray:
    return probabilities**2 / np.sum(probabilities**2, axis=1, keepdims=True)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-9)
