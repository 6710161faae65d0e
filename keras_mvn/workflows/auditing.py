"""What is wrong with a labelled set. Importing this does not load TensorFlow."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_mvn.config import Settings, make_settings
from keras_mvn.data import Examples, FileExamples, Table, as_examples, as_held_out
from keras_mvn.data.atomic import check_writable
from keras_mvn.data.labels import check_several_classes
from keras_mvn.data.prediction import free_names
from keras_mvn.data.splits import make_folds, rows_by_key
from keras_mvn.data.table import in_blocks
from keras_mvn.data.writers import write_table
from keras_mvn.errors import InputError

if TYPE_CHECKING:
    from keras_mvn.classifier import TextClassifier
    from keras_mvn.training.training_data import TrainingData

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

    `test` is a `(texts, labels)` pair or examples. The rows of one of `groups` never vouch for each other.
    """
    examples, test = as_examples(texts, labels, groups=groups), as_held_out(test)
    check_several_classes(examples.classes)
    fixed = {"validation_share": 0, "checkpoint": None, "log_dir": None}
    settings = make_settings({**(classifier.get_params() if classifier else {}), **fixed})
    from keras_mvn.text.survey import fingerprint_texts
    from keras_mvn.training.devices import choose_devices
    from keras_mvn.training.preparation import prepare

    devices = choose_devices(settings)
    data, settings = prepare(examples, None, settings)
    duplicates = sorted(rows.tolist() for rows in rows_by_key(data.fingerprints) if len(rows) > 1)
    sizes = zip(data.classes.tolist(), data.targets.getnnz(axis=0).tolist(), strict=True)
    shared = test and np.flatnonzero(np.isin(data.fingerprints, fingerprint_texts(test.text_chunks()))).tolist()
    return Audit(
        examples=examples,
        duplicates=duplicates,
        conflicts=[rows for rows in duplicates if len({tuple(_label_places(data, row)) for row in rows}) > 1],
        tiny_classes={label: size for label, size in sizes if size < TINY_CLASS},
        cut=np.flatnonzero(data.corpus.cut).tolist(),
        shared_with_test=shared,
        suspects=sorted(_suspects(data, examples, settings, devices), key=lambda suspect: -suspect.suspicion),
    )


def _suspects(data: "TrainingData", examples: Examples, settings: Settings, devices: Any) -> list[Suspect]:
    from keras_mvn.training.graphs import releasing_graphs
    from keras_mvn.training.holding_out import split_keys
    from keras_mvn.training.trainer import Trainer

    rows = data.training_rows
    suspects: list[Suspect] = []
    keys = split_keys(examples.split, data.fingerprints, settings.seed)[rows]
    count = min(FOLDS if len(rows) < MANY_ROWS else FOLDS_FOR_MANY_ROWS, len(np.unique(keys)))
    if count < 2:
        raise InputError("All rows have one text or one group, so none can be checked against the others.")
    folds = make_folds(keys, data.labels[rows], count)
    for fold in range(count):
        logger.info("Checking part %d of %d against the rest.", fold + 1, count)
        wrong = [suspect.position for suspect in suspects if suspect.suspicion > SURELY_WRONG]
        held, rest = rows[folds == fold], rows[folds != fold]
        rest = np.setdiff1d(rest, wrong) if len(wrong) < len(rest) / 2 else rest
        with releasing_graphs():
            trainer = Trainer(
                replace(data, training_rows=rest, validation_rows=held, labelled_rows=len(rest)), settings, devices
            )
            trainer.select()
            probabilities = trainer.validation_probabilities()
        # A class that the rest lacks cannot be judged.
        suspects += _disagreements(data, held, probabilities, data.targets[rest].getnnz(axis=0) > 0)
    return suspects


def _disagreements(
    data: "TrainingData", rows: np.ndarray, probabilities: np.ndarray, judged: np.ndarray
) -> list[Suspect]:
    given = data.targets[rows].toarray() > 0
    if data.multi_label:
        doubts = np.where(given, 1 - probabilities, probabilities) * judged
        suggested, suspicions = given ^ (doubts > 0.5), doubts.max(axis=1)
    else:
        suggested = np.arange(data.num_classes) == probabilities.argmax(axis=1)[:, None]
        suspicions = (1 - probabilities[given]) * (given @ judged)

    def names(chosen: np.ndarray) -> Any:
        return data.classes[chosen].tolist() if data.multi_label else data.classes[chosen].tolist()[0]

    return [
        Suspect(int(rows[place]), names(given[place]), names(suggested[place]), float(suspicions[place]))
        for place in np.flatnonzero((suspicions > 0) & (suggested != given).any(axis=1))
    ]


def _label_places(data: "TrainingData", row: int) -> np.ndarray:
    return np.sort(data.targets.indices[data.targets.indptr[row] : data.targets.indptr[row + 1]])
