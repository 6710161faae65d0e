"""The groups of rows, such as channels or months, that scores are broken down by."""

import re
from collections import Counter
from typing import Any

import numpy as np

from keras_mvn.data import Examples, FileExamples, as_texts
from keras_mvn.data.columns import stated_columns
from keras_mvn.data.labels import label_key
from keras_mvn.errors import InputError

MAX_GROUPS = 50
BLANK, OTHERS = "(blank)", "(others)"
DATE = re.compile(r"\d{4}-\d\d-\d\d\b|\d{4}-\d\d-\d\dT")


def group_rows(examples: Examples, by: Any) -> dict[str, np.ndarray] | None:
    """The positions of each group's rows, in the order of the groups' names; or None without `by`.

    Values that differ only in letter case or spacing are one group. Dates written as 2026-03-31 are grouped by month,
    or by day if they lie in one month. Beyond the `MAX_GROUPS` largest, groups are merged.

    Args:
        examples: The rows.
        by: The name of a column of their file, or a value for each of them.
    """
    if by is None:
        return None
    values = [value.strip() for value in _values(examples, by)]
    if all(DATE.match(value) for value in set(values) if value):
        months = {value[:7] for value in values if value}
        values = [value[: 7 if len(months) > 1 else 10] for value in values]
    counts, spelling = Counter(values), {"": BLANK}
    group_of = {value: spelling.setdefault(label_key(value), value) for value, _ in counts.most_common()}
    names = np.array([group_of[value] for value in values], object)
    largest = sorted(name for name, _ in Counter(names).most_common(MAX_GROUPS))
    groups = {name: np.flatnonzero(names == name) for name in largest}
    others = np.setdiff1d(np.arange(len(names)), np.concatenate(list(groups.values())))
    return groups | {OTHERS: others} if len(others) else groups


def _values(examples: Examples, by: Any) -> list[str]:
    if isinstance(by, str):
        if not isinstance(examples, FileExamples):
            raise InputError(f"These texts have no column {by!r}. Give `by` a value for each text instead.")
        stated_columns(examples.table, by, "--by")
        return examples.cells(by)
    if len(values := as_texts(by)) != len(examples):
        raise InputError(f"Got {len(examples):,} labelled texts but {len(values):,} values in `by`. Give one for each.")
    return values
