"""What is wrong with a labelled set. Importing this does not load TensorFlow."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_mvn.config import make_settings
from keras_mvn.data import Examples, FileExamples, Table, as_examples, as_held_out
from keras_mvn.data.atomic import check_writable
from keras_mvn.data.labels import check_several_classes
from keras_mvn.data.prediction import free_names
from keras_mvn.data.splits import rows_by_key
from keras_mvn.data.table import in_blocks
from keras_mvn.data.writers import write_table
from keras_mvn.errors import InputError

if TYPE_CHECKING:
    from keras_mvn.classifier import TextClassifier
    from keras_mvn.training.job import Job
    from keras_mvn.training.rows import Rows

logger = logging.getLogger(__name__)

FOLDS, FOLDS_FOR_MANY_ROWS, MANY_ROWS = 5, 2, 30_000
TINY_CLASS = 10
# Rows this suspect are left out of the later parts' training.
SURELY_WRONG = 0.99


@dataclass(frozen=True)
class Suspect:
    """`suspicion` is the chance that `label` is wrong, according to a model of the other rows."""

    position: int
    label: Any
    suggested: Any
    suspicion: float


@dataclass(frozen=True)
class Audit:
    """Rows are given by their position among `examples`, from 0.

    Attributes:
        duplicates: Rows with the same text, but for letter case, spacing, e-mail addresses and long numbers.
        conflicts: Those of `duplicates` whose labels differ.
        tiny_classes: The number of rows of each class that has fewer than ten.
        cut: Rows that are too long to be read whole.
        shared_with_test: Rows whose text the test data has too.
        suspects: Likely label errors, most suspect first.
    """

    examples: Examples
    duplicates: list[list[int]]
    conflicts: list[list[int]]
    tiny_classes: dict[Any, int]
    cut: list[int]
    shared_with_test: list[int] | None
    suspects: list[Suspect]

    def write_suspects(self, path: str | Path) -> None:
        """Writes the suspects' own cells, then `suggested`, `suspicion`, and `row` as a spreadsheet numbers it."""
        examples, positions = self.examples, [suspect.position for suspect in self.suspects]
        if isinstance(examples, FileExamples):
            table, wanted = examples.table, set(positions)
            check_writable(path, [table])
            found = {position: row for position, row in enumerate(examples.rows()) if position in wanted}
        else:
            table, texts = Table("the suspects", ["text", "label"], lambda: iter(())), examples.texts_at(positions)
            found = {
                s.position: (s.position, None, (text, s.label)) for s, text in zip(self.suspects, texts, strict=True)
            }
        sharded = any(shard for _, shard, _ in found.values())
        rows = []
        for suspect in self.suspects:
            number, shard, cells = found[suspect.position]
            rows.append((number, (*cells, suspect.suggested, round(suspect.suspicion, 6), number, *[shard] * sharded)))
        names = free_names(table, ["suggested", "suspicion", "row", *["shard"] * sharded])
        types = [*(table.types or ["string"] * len(table.header)), "string", "double", "int64", *["string"] * sharded]
        write_table(Table(table.name, [*table.header, *names], lambda: in_blocks(rows), types=types), Path(path))


def audit(
    texts: Any, labels: Any = None, *, test: Any = None, groups: Any = None, classifier: "TextClassifier | None" = None
) -> Audit:
    """Checks data given as to `TextClassifier.fit`, training with `classifier`'s settings or the defaults.

    Args:
        test: A `(texts, labels)` pair or examples that should have no text in common with the data.
        groups: A group for each row. Like near copies, the rows of one group never vouch for each other.

    Returns:
        The findings, with the likely label errors first among `suspects`.
    """
    examples, test = as_examples(texts, labels, groups=groups), as_held_out(test)
    check_several_classes(examples.classes)
    fixed = {"validation_share": 0, "checkpoint": None, "log_dir": None}
    settings = make_settings({**(classifier.get_params() if classifier else {}), **fixed})
    from keras_mvn.text.survey import fingerprints_of, words_of
    from keras_mvn.training.preparation import prepare

    job = prepare(examples, None, settings)
    rows, own = job.rows, slice(len(examples))  # Label names may follow the examples.
    fingerprints, label_sets = rows.fingerprints[own], rows.targets[own].tolil().rows
    duplicates = sorted(copies.tolist() for copies in rows_by_key(fingerprints) if len(copies) > 1)
    sizes = zip(rows.classes.tolist(), rows.targets[own].getnnz(axis=0).tolist(), strict=True)
    in_test = test and np.concatenate([fingerprints_of(words_of(texts)) for texts in test.text_chunks()])
    return Audit(
        examples=examples,
        duplicates=duplicates,
        conflicts=[copies for copies in duplicates if len(set(map(frozenset, label_sets[copies]))) > 1],
        tiny_classes={label: size for label, size in sizes if size < TINY_CLASS},
        cut=np.flatnonzero(job.corpus.cut[own]).tolist(),
        shared_with_test=None if in_test is None else np.flatnonzero(np.isin(fingerprints, in_test)).tolist(),
        suspects=sorted(_suspects(job), key=lambda suspect: -suspect.suspicion),
    )


def _suspects(job: "Job") -> list[Suspect]:
    from keras_mvn.training.holding_out import deal_folds
    from keras_mvn.training.rows import Origin
    from keras_mvn.training.run import run

    rows = job.rows
    labelled = rows.of_origin(rows.training, Origin.LABELLED)
    folds = deal_folds(rows, labelled, FOLDS if len(labelled) < MANY_ROWS else FOLDS_FOR_MANY_ROWS, job.settings.seed)
    if len(folds) < 2:
        raise InputError("All rows have one text or one group, so none can be checked against the others.")
    suspects: list[Suspect] = []
    for number, fold in enumerate(folds, 1):
        logger.info("Checking part %d of %d against the rest.", number, len(folds))
        wrong = [suspect.position for suspect in suspects if suspect.suspicion > SURELY_WRONG]
        rest = np.setdiff1d(rows.training, fold)
        rest = np.setdiff1d(rest, wrong) if len(wrong) < len(rest) / 2 else rest
        result = run(replace(job, rows=replace(rows, training=rest, validation=fold)), only_score=True)
        # A class that the other rows lack cannot be judged.
        is_judged = rows.targets[np.intersect1d(rest, labelled)].getnnz(axis=0) > 0
        suspects += _disagreements(rows, fold, result.calibration.probabilities, is_judged)
    return suspects


def _disagreements(rows: "Rows", fold: np.ndarray, probabilities: np.ndarray, is_judged: np.ndarray) -> list[Suspect]:
    given = rows.targets[fold].toarray() > 0
    if rows.multi_label:
        doubts = np.where(given, 1 - probabilities, probabilities) * is_judged
        suggested, suspicions = given ^ (doubts > 0.5), doubts.max(axis=1)
    else:
        suggested = np.arange(rows.num_classes) == probabilities.argmax(axis=1)[:, None]
        suspicions = (1 - probabilities[given]) * (given @ is_judged)

    def names(chosen: np.ndarray) -> Any:
        return rows.classes[chosen].tolist() if rows.multi_label else rows.classes[chosen].tolist()[0]

    return [
        Suspect(int(fold[place]), names(given[place]), names(suggested[place]), float(suspicions[place]))
        for place in np.flatnonzero((suspicions > 0) & (suggested != given).any(axis=1))
    ]
