"""Labels as people type them: which spellings are one class, and which columns are not classes at all."""

import ast
import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from keras_mvn.data import limits
from keras_mvn.data.columns import NUMBER
from keras_mvn.data.table import cell_text
from keras_mvn.errors import InputError

logger = logging.getLogger(__name__)

WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9]\d*))[.,]0{1,2}|(-?(?:0|[1-9]\d*))\.0+")
# Half stars and section numbers are fractions too, but there are few of them.
MAX_FRACTIONAL_CLASSES = 20
MIN_ROWS_TO_JUDGE = 10
# As JSON or Python writes one.
WRITTEN_LIST = re.compile(r"""\[\s*(['"].*['"]|-?\d[-\d,\s]*)?\s*\]""", re.DOTALL)
WAY_OUT = "Pass --label-column to choose another."


def label_key(label: str) -> str:
    """Equal for labels that differ only in case, surrounding spaces, or as 1 does from 1.0."""
    key = unicodedata.normalize("NFKC", label).strip().casefold()
    number = WHOLE_NUMBER.fullmatch(key)
    return number[1] or number[2] if number else key


def cell_labels(cell: str | tuple[str, ...], separator: str | None) -> tuple[str, ...]:
    """The labels in a cell that is not blank, or in a list."""
    if isinstance(cell, tuple):
        parts: Sequence[Any] = cell
    elif WRITTEN_LIST.fullmatch(cell.strip()):
        try:
            # NumPy writes no commas, and Python would join its strings into one.
            parts = ast.literal_eval(cell.strip() if "," in cell else re.sub(r"""(['"])\s+(['"])""", r"\1,\2", cell))
        except (SyntaxError, ValueError):
            return (cell,)
    elif separator:
        parts = [part.strip() for part in cell.split(separator)]
    else:
        return (cell,)
    return tuple(label for label in map(cell_text, parts) if label.strip())


def check_not_flags(label_sets: Collection[Sequence[Any]], name: str) -> None:
    """Rows such as [0, 1, 1] would otherwise be read as having the labels 0 and 1."""
    flags = {label_key(str(label)) for labels in label_sets for label in labels} <= {"0", "1", "true", "false"}
    if flags and len(set(map(len, label_sets))) == 1:
        raise InputError(f"{name} holds a flag for each class. List the names of each text's labels instead.")


def merge_spellings(counts: Counter[str], known_classes: Any = None) -> tuple[np.ndarray, dict[str, int]]:
    """Returns the classes, and each spelling's position among them. `known_classes` come first, unchanged."""
    known = [] if known_classes is None else np.asarray(known_classes).tolist()
    exact = {str(label): label for label in known}
    by_key = {label_key(spelling): label for spelling, label in exact.items()}
    # The commonest spelling names a new class.
    for spelling in sorted(counts, key=lambda spelling: (-counts[spelling], len(spelling), spelling)):
        by_key.setdefault(label_key(spelling), spelling.strip())
    class_of = {spelling: exact.get(spelling.strip(), by_key[label_key(spelling)]) for spelling in counts}

    respelled = defaultdict(list)
    for spelling, label in class_of.items():
        if spelling != str(label):
            respelled[label].append(repr(spelling))
    if respelled:
        merges = [f"{', '.join(spellings)} as {label!r}" for label, spellings in respelled.items()]
        more = f"; and {len(merges) - 10} more" if len(merges) > 10 else ""
        logger.warning("Merged labels that differ only in spelling: read %s%s.", "; ".join(merges[:10]), more)

    classes = known + sorted(set(class_of.values()) - set(known))
    positions = {label: position for position, label in enumerate(classes)}
    mixed = len(set(map(type, classes))) > 1
    return np.array(classes, object if mixed else None), {s: positions[label] for s, label in class_of.items()}


def check_are_classes(counts: Counter[str], column: str, named_as_label: bool) -> None:
    """Refuses scores, ids, joined labels and more classes than the limit."""
    keys, rows = set(map(label_key, counts)), counts.total()
    numbers = [key for key in keys if NUMBER.fullmatch(key)]
    numeric = len(numbers) > 0.9 * len(keys)
    mostly_distinct = rows >= MIN_ROWS_TO_JUDGE and len(keys) > 0.97 * rows
    fractions = numeric and any(re.fullmatch(r"[^.,]*[.,][^.,]+", number) for number in numbers)
    if fractions and (len(keys) > MAX_FRACTIONAL_CLASSES or len(keys) > max(2, 0.7 * rows)):
        raise InputError(
            f"{column} holds a continuous score ({len(keys):,} different numbers), not classes. "
            f"Group the scores into classes, or pass --label-column to choose another."
        )
    if mostly_distinct and (not named_as_label or all(re.search(r"\d", key) for key in keys)):
        raise InputError(f"{column} looks like an id, not a label: nearly every row has its own value. {WAY_OUT}")
    check_class_count(keys, column)
    if not fractions:
        check_not_joined(counts, set(), column)


def check_not_joined(spellings: Collection[str], known_keys: set[str], column: str) -> None:
    """Refuses a new label that is other labels with a separator between them."""
    keys = known_keys | set(map(label_key, spellings))
    for spelling in spellings:
        parts = set(map(label_key, re.split(r"[,;|]", spelling)))
        if len(parts) > 1 and parts <= keys and label_key(spelling) not in known_keys:
            separator = re.findall(r"[,;|]", spelling)[0]
            raise InputError(
                f"{column} seems to have several labels a row, such as {spelling[:60]!r}. "
                f"Pass --label-separator '{separator}', or rename that label."
            )


def check_class_count(classes: Collection[Any], name: str) -> None:
    if len(classes) > limits.MAX_CLASSES:
        raise InputError(f"{name} has over {limits.MAX_CLASSES:,} classes, the limit. Merge the rare ones.")


def class_positions(labels: Any, classes: np.ndarray) -> np.ndarray:
    """Each label's position among `classes`, under its own or an equivalent spelling, or -1."""
    exact = {str(label): position for position, label in enumerate(classes)}
    equivalent = {label_key(spelling): position for spelling, position in exact.items()}
    return np.array([exact.get(str(label), equivalent.get(label_key(str(label)), -1)) for label in labels], np.int32)


def label_position(label: Any, classes: np.ndarray) -> int:
    (position,) = class_positions([label], classes)
    if position < 0:
        shown = ", ".join(map(repr, classes[:10].tolist())) + "..." * (len(classes) > 10)
        raise InputError(f"The model has no label {label!r}. Its labels are {shown}.")
    return int(position)


def merged_classes(known: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`known` with those of `labels` that it lacks, sorted. They stay numbers if all are, and else become strings."""
    new = labels[class_positions(labels, known) < 0].tolist()
    if known.dtype.kind in "iuf" and all(re.fullmatch(r"-?(0|[1-9]\d*)", label_key(str(label))) for label in new):
        return np.union1d(known, np.array([int(label_key(str(label))) for label in new], known.dtype))
    return np.unique([str(label) for label in (*known.tolist(), *new)]) if new else known


def check_several_classes(classes: np.ndarray) -> None:
    if len(classes) < 2:
        raise InputError(f"Every row has the label {classes.tolist()[0]!r}. Training needs at least two classes.")
