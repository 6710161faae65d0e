"""Choosing the rows that are most worth labelling next. Importing this does not load TensorFlow."""

import logging
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_mvn.data import ReadOptions, Table, open_table, sheets
from keras_mvn.data.atomic import check_writable
from keras_mvn.data.columns import choose_text_columns, describe, joined_texts
from keras_mvn.data.splits import shuffled
from keras_mvn.data.table import Block, in_blocks
from keras_mvn.data.writers import write_table, writer_for
from keras_mvn.errors import InputError
from keras_mvn.fitted import FittedClassifier
from keras_mvn.tensorflow_import import prepare_tensorflow

if TYPE_CHECKING:
    import tensorflow as tf

logger = logging.getLogger(__name__)

DEFAULT_ROWS, MAX_ROWS = 100, 2000
RANDOM_FRACTION = 0.2
# For each row of the sheet, the whole model reads this many of the fast stage's least sure texts, and of random ones.
UNSURE_CANDIDATES, RANDOM_CANDIDATES = 15, 10
# For each uncertain row of the sheet: among how many of the whole model's least sure rows variety is sought.
FINALISTS = 8
# A filled-in template has many words that recur among a few thousand texts, and few that do not.
RARE_COUNT, MOST_FILLERS, FEWEST_TEMPLATE_WORDS = 10, 4, 10


@dataclass(frozen=True)
class Suggestion:
    """One row to label.

    Attributes:
        row: Its number in the input, as a spreadsheet shows it.
        text: Its text.
        suggested: The model's label, or the list of its labels.
        is_random: Whether it was drawn at random, so that it can validate a later model.
    """

    row: int
    text: str
    suggested: Any
    is_random: bool


@dataclass(frozen=True)
class _Candidate:
    fingerprint: int
    row: int
    text: str
    cells: tuple[Any, ...]


def suggest(
    classifier: FittedClassifier,
    source: Any,
    output: str | Path | None = None,
    options: ReadOptions | None = None,
    *,
    rows: int = DEFAULT_ROWS,
    seed: int = 0,
) -> list[Suggestion]:
    """Picks uncertain and varied texts, and a fifth at random. None is a near copy of another, or already labelled.

    Args:
        classifier: The present model. It knows which texts were labelled for it.
        source: The unlabelled texts, in any form that `read_examples` reads. They are streamed.
        output: A sheet to write: the input's columns, an empty `label`, `suggested` and `picked_as`. Once it is filled
            in, `read_examples` reads it beside the earlier labelled files.
        options: How to read `source`.
        rows: How many rows to pick. Fewer are picked only where too few different texts are left.
        seed: Decides the random rows, and the order of all.
    """
    if not 1 <= rows <= MAX_ROWS:
        raise InputError(f"`rows` must be from 1 to {MAX_ROWS:,}, got {rows}.")
    options, remembered = options or ReadOptions(), classifier.text_columns_
    table = open_table(source, options, remembered_text_columns=remembered)
    if output is not None:
        check_writable(output, [table, classifier._model.sources])
        writer_for(Path(output))
    positions = choose_text_columns(table, options.text_columns, None, remembered, sheets.own_columns(table))
    logger.info("%s: text from column %s.", table.name, describe(table, positions))

    drawn, unsure = _shortlist(classifier, table, positions, rows, seed)
    if not drawn:
        raise InputError(f"{table.name} has no text that is not labelled already. Give it newer texts.")
    candidates = list({candidate.fingerprint: candidate for candidate in (*drawn, *unsure)}.values())
    texts = [candidate.text for candidate in candidates]
    probabilities = classifier._model.predictor.predict(texts, "full").probabilities
    families = _families(classifier, texts, probabilities)

    # The random rows come first, so that they are a fair sample of the hard rows too.
    firsts = _firsts(families[: len(drawn)])
    random = firsts[: round(RANDOM_FRACTION * min(rows, len(np.unique(families))))].tolist()
    uncertainties = uncertainties_of(probabilities, classifier.report_.multi_label)
    others = np.flatnonzero(~np.isin(families, families[random]))
    others = others[np.argsort(-uncertainties[others], kind="stable")]
    others = others[_firsts(families[others])]
    uncertain = others[pick_varied(probabilities[others], uncertainties[others], rows - len(random))].tolist()

    picked = np.random.default_rng(seed).permutation(random + uncertain).tolist()  # A half-filled sheet has both kinds.
    labels = classifier.predict([texts[place] for place in picked], effort="full").tolist()
    suggestions = [
        Suggestion(candidates[place].row, texts[place], label, place in random)
        for place, label in zip(picked, labels, strict=True)
    ]
    if len(picked) < rows:
        logger.warning("%s has only %d texts that are new and unlike each other.", table.name, len(picked))
    if output is not None:
        _write_sheet(table, [candidates[place] for place in picked], suggestions, classifier.classes_, Path(output))
    return suggestions


def uncertainties_of(probabilities: np.ndarray, multi_label: bool) -> np.ndarray:
    """For each text, how likely the second best answer is beside the best: 1 for a tie, and 0 for certainty."""
    if multi_label:
        other_way = np.minimum(probabilities, 1 - probabilities).max(axis=1)
        return other_way / (1 - other_way)
    second, best = np.partition(probabilities, -2, axis=1)[:, -2:].T
    return second / best


def pick_varied(probabilities: np.ndarray, uncertainties: np.ndarray, count: int) -> np.ndarray:
    """The positions of up to `count` rows that the model is unsure of, each in another way.

    The least sure rows are clustered by k-means on their probabilities, and the row nearest each centre is picked.
    Clustering an encoder's embeddings instead did no better, and not every model has an encoder.
    """
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    finalists = np.argsort(-uncertainties, kind="stable")[: FINALISTS * count]
    if len(finalists) <= count:
        return finalists
    roots = np.sqrt(probabilities[finalists])  # Their distances are Hellinger's, under which small probabilities count.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Of texts that are answered alike.
        kmeans = KMeans(count, n_init=1, max_iter=20, random_state=0)
        clusters = kmeans.fit_predict(roots, sample_weight=uncertainties[finalists] + 1e-6)
    nearest = np.argsort(np.linalg.norm(roots - kmeans.cluster_centers_[clusters], axis=1), kind="stable")
    is_central = np.isin(np.arange(len(finalists)), nearest[_firsts(clusters[nearest])])
    return finalists[np.argsort(~is_central, kind="stable")[:count]]


def _firsts(keys: np.ndarray) -> np.ndarray:
    """The position at which each key first occurs, in rising order."""
    return np.sort(np.unique(keys, return_index=True)[1])


class _Lowest:
    """The `size` different texts with the lowest keys so far."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.candidates: list[_Candidate] = []
        self._keys = np.zeros(0)

    def offer(self, keys: np.ndarray, fingerprints: np.ndarray, candidate_at: Callable[[int], _Candidate]) -> None:
        places = np.flatnonzero(keys < (self._keys[-1] if len(self.candidates) == self.size else np.inf))
        held = np.array([candidate.fingerprint for candidate in self.candidates], np.int64)
        keys = np.concatenate([self._keys, keys[places]])
        distinct = _firsts(np.concatenate([held, fingerprints[places]]))
        best = distinct[np.argsort(keys[distinct], kind="stable")[: self.size]]
        self._keys = keys[best]
        self.candidates = [
            self.candidates[at] if at < len(held) else candidate_at(places[at - len(held)]) for at in best.tolist()
        ]


def _shortlist(
    classifier: FittedClassifier, table: Table, positions: list[int], rows: int, seed: int
) -> tuple[list[_Candidate], list[_Candidate]]:
    """Of the texts that are not yet labelled: a random sample, and those that the fast stage is least sure of."""
    prepare_tensorflow()
    from keras_mvn.text.survey import fingerprints_of, words_of

    rules, labelled = classifier.keras_model.tokenizer.survey_rules, classifier.report_.labelled_fingerprints
    drawn, unsure = _Lowest(RANDOM_CANDIDATES * rows), _Lowest(UNSURE_CANDIDATES * rows)

    def read(block: Block, texts: list[str]) -> None:
        words = words_of(texts, rules)
        is_new = (words.row_lengths().numpy() > 0) & ~np.isin(fingerprints_of(words).astype(labelled.dtype), labelled)
        fingerprints = fingerprints_of(_without_fillers(words))
        new = np.flatnonzero(is_new).tolist()

        def candidate_at(place: int) -> _Candidate:
            at = new[place]
            cells = tuple(column[at] for column in block.columns)
            return _Candidate(int(fingerprints[at]), block.row_numbers[at], texts[at], cells)

        if new:
            probabilities = classifier._model.predictor.predict(list(compress(texts, is_new)), "fast").probabilities
            uncertainties = uncertainties_of(probabilities, classifier.report_.multi_label)
            unsure.offer(-uncertainties, fingerprints[new], candidate_at)
            drawn.offer(shuffled(fingerprints[new], seed + 1).astype(float), fingerprints[new], candidate_at)

    for block in table.blocks():
        read(block, joined_texts(table, block, positions))
    return drawn.candidates, unsure.candidates


def _without_fillers(words: "tf.RaggedTensor") -> "tf.RaggedTensor":
    """Takes the rare words out of texts that have hardly any, so that a flood of automatic notices counts once."""
    import tensorflow as tf

    _, places, counts = tf.unique_with_counts(words.values)
    is_rare = words.with_values(tf.gather(counts, places) <= RARE_COUNT)
    rare = tf.reduce_sum(tf.cast(is_rare, tf.int64), axis=1)
    is_template = (rare <= MOST_FILLERS) & (words.row_lengths() - rare >= FEWEST_TEMPLATE_WORDS)
    return tf.ragged.boolean_mask(words, ~(is_rare & is_template[:, None]))


def _families(classifier: FittedClassifier, texts: list[str], probabilities: np.ndarray) -> np.ndarray:
    """A key for each text that its near copies have too. The predicted labels tell templates from footers."""
    from scipy.sparse import csr_matrix

    from keras_mvn.text.survey import survey_texts

    cells = np.arange(len(texts)), probabilities.argmax(axis=1)
    targets = csr_matrix((np.ones(len(texts), np.float32), cells), probabilities.shape)
    return survey_texts([texts], targets, rules=classifier.keras_model.tokenizer.survey_rules).families


def _write_sheet(
    table: Table, picked: list[_Candidate], suggestions: list[Suggestion], classes: np.ndarray, output: Path
) -> None:
    def blocks() -> Iterator[Block]:
        return in_blocks(
            (row.row, (*row.cells, None, how.suggested, sheets.RANDOM if how.is_random else sheets.UNCERTAIN))
            for row, how in zip(picked, suggestions, strict=True)
        )

    types = [*(table.types or ["string"] * len(table.header)), *["string"] * len(sheets.SHEET_COLUMNS)]
    choices = {sheets.LABEL: list(map(str, classes.tolist()))}
    write_table(Table(table.name, sheets.sheet_header(table.header), blocks, types=types, choices=choices), output)
