"""Labels with their descriptions, as examples: a label's name is a text that has that label."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_mvn.data.columns import LABEL_NAMES
from keras_mvn.data.examples import Chunk, Examples
from keras_mvn.data.labels import class_positions, label_key
from keras_mvn.data.memory import MemoryExamples, as_texts
from keras_mvn.data.options import ReadOptions
from keras_mvn.data.readers import open_table
from keras_mvn.data.table import as_strings, name_key
from keras_mvn.errors import InputError

logger = logging.getLogger(__name__)

LABEL_COLUMNS = LABEL_NAMES | {
    "classes",
    "categories",
    "intents",
    "topics",
    "label name",
    "class name",
    "team",
    "queue",
}
NAME_COLUMNS = {"name", "names"}  # Beside a column of labels, these describe them.
DESCRIPTION_COLUMNS = {"description", "descriptions", "definition", "meaning", "details"}
# Two letters, or one of a script in which that can be a word.
WORD = re.compile(r"[^\W\d_]{2,}|[\u3040-\u9fff\uac00-\ud7af]")
CAMEL_CASE_BREAK = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
NUMBERED = re.compile(r"(label|class|category|cat|cluster|topic|group|type)[\W_]*(\d+|(?<=[\W_])[a-z])", re.IGNORECASE)


class NoExamples(Examples):
    """Takes the place of the labelled rows in a run that has none.

    Args:
        text_columns: The columns that the run's unlabelled texts come from, which the model remembers.
    """

    def __init__(self, text_columns: Sequence[str] = ()) -> None:
        self.classes, self.text_columns = np.array([], str), tuple(text_columns)

    def __len__(self) -> int:
        return 0

    def chunks(self) -> Iterator[Chunk]:
        return iter(())


def as_label_names(source: Any) -> Examples:
    """Examples that say what each label means.

    Args:
        source: The path of a label file, a mapping from labels to descriptions, or a list of labels.

    Returns:
        For each label, its name in plain words and its description. One that has neither has a blank text.
    """
    if isinstance(source, Examples):
        return source
    if isinstance(source, str | Path):
        labels, descriptions = _read_label_file(source)
    elif isinstance(source, Mapping):
        labels, descriptions = list(source), as_texts(list(source.values()))
    else:
        labels = list(source)
        descriptions = [""] * len(labels)
    if not labels:
        raise InputError("No label is listed. Give a name for each.")
    keys = Counter(label_key(str(label)) for label in labels)
    if repeated := [label for label in labels if keys[label_key(str(label))] > 1]:
        raise InputError(f"The label {repeated[0]!r} is listed more than once. List each once, with any description.")
    return name_examples(labels, descriptions)


def name_examples(labels: list[Any], descriptions: Iterable[str] = ()) -> MemoryExamples:
    """An example for each label's name, and one for each description. A name that says nothing gives a blank text."""
    names = list(map(_in_words, labels))
    counts = Counter(name.casefold() for name in names)
    names = [name if counts[name.casefold()] == 1 else "" for name in names]  # Only numbers told these apart.
    described = [
        (f"{name}: {description}" if name else description, label)
        for name, description, label in zip(names, descriptions, labels, strict=False)
        if description.strip()
    ]
    return MemoryExamples([*names, *(text for text, _ in described)], [*labels, *(label for _, label in described)])


def check_labels_can_be_learnt(names: Examples, examples: Examples) -> None:
    """Refuses a label with no rows whose name says nothing, and warns of labels that only the list or the rows have."""
    with_rows = [label for label, rows in examples.class_counts().items() if rows]
    places = class_positions(with_rows, names.classes)
    if unlisted := [label for label, place in zip(with_rows, places, strict=True) if place < 0]:
        logger.warning("These labels of the rows are not listed, and become classes too: %s.", _some(unlisted))
    named = {place for chunk in names.chunks() for text, place in zip(chunk.texts, chunk.labels, strict=True) if text}
    learnt = named | set(places)
    if unknown := [label for place, label in enumerate(names.classes.tolist()) if place not in learnt]:
        raise InputError(
            f"Nothing says what these labels mean: {_some(unknown)}. "
            "Name each in words, give it a description in a second column, or label some rows with it."
        )
    if with_rows and (without := np.delete(names.classes, places[places >= 0]).tolist()):
        logger.warning("These labels have no rows, so they may be chosen too seldom: %s.", _some(without))
    if len(names.classes) + len(unlisted) < 2:
        raise InputError("Only one label is listed. Training needs at least two.")


def _in_words(label: Any) -> str:
    name = str(label).strip().removeprefix("__label__") if isinstance(label, str) else ""
    return "" if NUMBERED.fullmatch(name) else " ".join(WORD.findall(CAMEL_CASE_BREAK.sub(" ", name)))


def _read_label_file(path: str | Path) -> tuple[list[str], list[str]]:
    """A list of labels is too short for a header to stand out from its rows, so only known column names mark one."""
    table = open_table(path, ReadOptions(header=False))
    rows = [row for block in table.blocks() for row in zip(*map(as_strings, block.columns), strict=True)]
    rows = [tuple(table.header)] * table.has_header + [tuple(map(str.strip, row)) for row in rows]
    rows = list(filter(any, rows))
    keys = list(map(name_key, rows[0])) if rows else []
    kinds = LABEL_COLUMNS, NAME_COLUMNS, DESCRIPTION_COLUMNS
    columns = [place for known in kinds for place, key in enumerate(keys) if key in known]
    if columns:
        if len(columns) == 1:  # The labels come first, and the columns after them describe them.
            columns = list(range(0 if keys[columns[0]] in DESCRIPTION_COLUMNS else columns[0], len(keys)))
        rows = [tuple(row[place] for place in columns) for row in rows[1:]]
    if nameless := [row for row in rows if not row[0]]:
        raise InputError(f"{table.name} has a description without a label: {' '.join(nameless[0]).strip()!r}.")
    logger.info("%s lists %d labels: %s.", table.name, len(rows), _some([label for label, *_ in rows]))
    return [label for label, *_ in rows], [", ".join(filter(None, cells)) for _, *cells in rows]


def _some(labels: list[Any]) -> str:
    return ", ".join(map(repr, labels[:5])) + f" and {len(labels) - 5} more" * (len(labels) > 5)
