"""Labels as people type them: which spellings are one class, and which columns are not classes at all."""

import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from keras_mvn.data import limits
from keras_mvn.data.columns import NUMBER
from keras_mvn.errors import InputError

logger = logging.getLogger(__name__)

WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9]\d*))[.,]0{1,2}|(-?(?:0|[1-9]\d*))\.0+")
# Half stars and section numbers are fractions too, but few. A column that the user named may have more.
MAX_FRACTIONAL_CLASSES, MAX_STATED_FRACTIONAL_CLASSES = 20, 100
MIN_ROWS_TO_JUDGE = 10
# Zero-width characters, direction marks and soft hyphens, which come along when a label is pasted.
INVISIBLE = "".join(map(chr, [0xAD, *range(0x200B, 0x2010), *range(0x202A, 0x202F), *range(0x2060, 0x206A), 0xFEFF]))
WITHOUT_INVISIBLE = str.maketrans("", "", INVISIBLE)
LABEL_SEPARATORS = ",;|#/+\n "


def label_key(label: str) -> str:
    """Equal for spellings that differ in case, spacing, invisible characters or a full stop, or as 1 does from 1.0."""
    key = " ".join(unicodedata.normalize("NFKC", label).translate(WITHOUT_INVISIBLE).casefold().split())
    key = key.removesuffix(".") if key[-2:-1].isalpha() else key
    number = WHOLE_NUMBER.fullmatch(key)
    return number[1] or number[2] if number else key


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
        by_key.setdefault(label_key(spelling), spelling.strip().strip(INVISIBLE).strip())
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


def check_are_classes(counts: Counter[str], column: str, named_as_label: bool, stated: bool) -> None:
    """Refuses scores, ids and halves of sentences. `stated` says that the user chose the column."""
    keys, rows = set(map(label_key, counts)), counts.total()
    numbers = [key for key in keys if NUMBER.fullmatch(key)]
    fractions = len(numbers) > 0.9 * len(keys) and any(re.fullmatch(r"[^.,]*[.,][^.,]+", key) for key in numbers)
    most = max(MAX_FRACTIONAL_CLASSES, min(MAX_STATED_FRACTIONAL_CLASSES, rows / 3) if stated else 0)
    if fractions and len(keys) > min(most, max(2, 0.7 * rows)):
        raise InputError(
            f"{column} holds a continuous score ({len(keys):,} different numbers), not classes. Group the scores into "
            "classes, pass --label-column to choose another, or pass --whole-labels if each number is a class."
        )
    mostly_distinct = rows >= MIN_ROWS_TO_JUDGE and len(keys) > 0.97 * rows
    if mostly_distinct and (not named_as_label or all(re.search(r"\d", key) for key in keys)):
        raise InputError(
            f"{column} looks like an id, not a label: nearly every row has its own value. "
            "Pass --label-column to choose another."
        )
    tidy = Counter({spelling: count for spelling, count in counts.items() if not spelling.startswith(" ")})
    halves = [spelling for spelling in counts.keys() - tidy.keys() if counts[spelling] == 1]
    if tidy.total() > rows / 2 and (halves := sorted(set(map(label_key, halves)) - set(map(label_key, tidy)))):
        raise InputError(
            f"{column} has {halves[0][:60]!r}, which looks like the rest of a sentence. Put quotes around texts that "
            "hold the separator, or pass --whole-labels if it is a label."
        )


def check_not_joined(spellings: Collection[str], known_keys: set[str], column: str) -> None:
    """Refuses a new label that is other labels with a separator between them."""
    keys = known_keys | set(map(label_key, spellings))
    with_comma = {key for key in keys if "," in key}
    half_stars = len(with_comma) > 1 and all(re.fullmatch(r"-?\d,5", key) for key in with_comma)
    for separator in LABEL_SEPARATORS.replace(",", "") if half_stars else LABEL_SEPARATORS:
        shown = "$'\\n'" if separator == "\n" else repr(separator)  # As a shell takes it.
        split = {s: set(map(label_key, s.split(separator))) - {""} for s in spellings if separator in s}
        uses = Counter(part for parts in split.values() if len(parts) > 1 for part in parts)
        for spelling, parts in split.items():
            # The surer a mark is to be a separator, the less it takes.
            recurs = separator in ",;|#" and all(uses[part] > 1 or part in keys for part in parts)
            joined = parts <= keys or recurs or (separator in ";|#" and parts & keys)
            if len(parts) > 1 and joined and label_key(spelling) not in known_keys:
                raise InputError(
                    f"{column} seems to have several labels a row, such as {spelling[:60]!r}. "
                    f"Pass --label-separator {shown}, or --whole-labels if that is one label."
                )


def check_class_count(classes: Collection[Any], name: str) -> None:
    """Refuses more classes than the limit."""
    if len(classes) > limits.MAX_CLASSES:
        raise InputError(f"{name} has over {limits.MAX_CLASSES:,} classes, the limit. Merge the rare ones.")


def class_positions(labels: Any, classes: np.ndarray) -> np.ndarray:
    """Each label's position among `classes`, under its own or an equivalent spelling, or -1."""
    exact = {str(label): position for position, label in enumerate(classes)}
    equivalent = {label_key(spelling): position for spelling, position in exact.items()}
    return np.array([exact.get(str(label), equivalent.get(label_key(str(label)), -1)) for label in labels], np.int32)


def label_position(label: Any, classes: np.ndarray) -> int:
    """Like `class_positions` for one label, but refuses a label that is not among `classes`."""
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
    """Refuses data that leaves nothing to tell apart."""
    if len(classes) < 2:
        raise InputError(
            f"Every row has the label {classes.tolist()[0]!r}. Training needs at least two classes. "
            "If another column holds the labels, pass --label-column."
        )
