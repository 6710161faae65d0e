"""Labels as people type them: which spellings are one class, and which columns are not classes at all."""

import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any

import numpy as np

from keras_mvn.data import limits
from keras_mvn.data.columns import NUMBER
from keras_mvn.errors import InputError

logger = logging.getLogger(__name__)

WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9]\d*))[.,]0{1,2}|(-?(?:0|[1-9]\d*))\.0+")
# Half stars and section numbers are fractions too, but there are few of them.
MAX_FRACTIONAL_CLASSES = 20
MIN_ROWS_TO_JUDGE = 10
WAY_OUT = "Pass --label-column to choose another."


def label_key(label: str) -> str:
    """Equal for labels that differ only in case, surrounding spaces, or as 1 does from 1.0."""
    key = unicodedata.normalize("NFKC", label).strip().casefold()
    number = WHOLE_NUMBER.fullmatch(key)
    return number[1] or number[2] if number else key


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
    """Refuses scores, ids, lists of labels and more classes than the limit."""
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
    for spelling in counts:
        parts = {label_key(part.strip(" '\"[]")) for part in re.split(r"[,;|]", spelling)}
        is_list = spelling.startswith(("['", '["')) or re.fullmatch(r"\[[\d, ]+\]", spelling)
        if len(parts) > 1 and (is_list or (parts <= keys and not fractions)):
            raise InputError(f"{column} has several labels a row, such as {spelling[:60]!r}. Keep one for each text.")


def check_class_count(classes: Collection[Any], name: str) -> None:
    if len(classes) > limits.MAX_CLASSES:
        raise InputError(f"{name} has over {limits.MAX_CLASSES:,} classes, the limit. Merge the rare ones.")


def class_positions(labels: Any, classes: np.ndarray) -> np.ndarray:
    """Each label's position among `classes`, under its own or an equivalent spelling, or -1."""
    exact = {str(label): position for position, label in enumerate(classes)}
    equivalent = {label_key(spelling): position for spelling, position in exact.items()}
    return np.array([exact.get(str(label), equivalent.get(label_key(str(label)), -1)) for label in labels], np.int32)


def check_several_classes(classes: np.ndarray) -> None:
    if len(classes) < 2:
        raise InputError(f"Every row has the label {classes.tolist()[0]!r}. Training needs at least two classes.")
