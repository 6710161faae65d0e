"""Rows of cells, from CSV or a worksheet, to a table: titles, the header and empty rows."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from keras_mvn.data.columns import LABEL_NAMES, NUMBER, TEXT_NAMES, count_words
from keras_mvn.data.labels import label_key
from keras_mvn.data.table import NumberedRow, Table, as_strings, in_blocks, name_key
from keras_mvn.errors import InputError

logger = logging.getLogger(__name__)

USUAL_NAMES = TEXT_NAMES | LABEL_NAMES | {"id", "title", "subject", "date", "rating", "score"}
SAMPLE_ROWS = 500
MAX_TITLE_ROWS = 20


def table_from_grid(
    name: str,
    grid: Callable[[], Iterator[Sequence[Any]]],
    header: bool | None,
    expected: set[str],
    listed: bool = False,
) -> Table:
    """`expected` are column names that mark a header. `listed` says that one column without a header is the norm."""
    stripped = ((number, [cell.strip() for cell in as_strings(row)]) for number, row in enumerate(grid(), 1))
    numbered = list(islice(((number, row) for number, row in stripped if any(row)), SAMPLE_ROWS))
    if not numbered:
        raise InputError(f"{name} is empty.")
    rows = [row for _, row in numbered]
    named = None if header is False else _find_named_header(rows, expected)
    top = _count_titles(rows) if named is None else named
    first_number = numbered[top][0]
    if top:
        logger.warning("%s: left out the title above row %d.", name, first_number)
    if header is None and named is None:
        header = _is_header(rows[top], rows[top + 1 :], listed)
        if header is None:
            raise InputError(
                f"Cannot tell whether row {first_number} of {name} is a header. Pass --header or --no-header."
            )
        verdict = "the header; pass --no-header" if header else "data, not a header; pass --header"
        logger.info("%s: took row %d for %s if that is wrong.", name, first_number, verdict)

    if header is not False:
        names = as_strings(next(islice(grid(), first_number - 1, None)))
        return Table(name, names, lambda: in_blocks(_data_rows(name, grid(), first_number, len(names), names)))
    width = max(len(rows[top]), Counter(map(len, rows[top:])).most_common(1)[0][0])
    names = ["text"] if width == 1 else [f"column_{position + 1}" for position in range(width)]
    skipped = first_number - 1 if top else 0
    return Table(name, names, lambda: in_blocks(_data_rows(name, grid(), skipped, width, None)), has_header=False)


def names_in(row: Sequence[str], expected: set[str]) -> int:
    """How many cells are usual or expected column names."""
    return sum(key in USUAL_NAMES or key in expected for key in (name_key(cell[:200]) for cell in row))


def _data_rows(
    name: str, grid: Iterator[Sequence[Any]], skipped: int, width: int, header: list[str] | None
) -> Iterator[NumberedRow]:
    for number, row in enumerate(islice(grid, skipped, None), skipped + 1):
        if len(row) != width:
            if "".join(row[width:]).strip():
                raise InputError(
                    f"Row {number} of {name} has {len(row)} cells, not {width}. "
                    "Put quotes around texts that hold the separator, or pass --separator (none, for a text a line)."
                )
            row = [*row[:width], *[""] * (width - len(row))]
        # With one column, an empty row is a blank text and keeps its place. Headers recur in files joined end to end.
        if width == 1 or (row != header and (str(row[0]).strip() or "".join(map(str, row)).strip())):
            yield number, row


def _find_named_header(rows: list[list[str]], expected: set[str]) -> int | None:
    widest_above = 0
    for position, row in enumerate(rows[:MAX_TITLE_ROWS]):
        names, filled = names_in(row, expected), sum(map(bool, row))
        below = [other for other in rows[position + 1 :] if other != row]
        if names > 1 and (filled > widest_above or position < 5):
            return position
        # A lone "question" or "review" may be a label or a title instead.
        if names == 1 and filled > widest_above and _count_titles([row, *below]) == 0:
            recurs = any(cell and cell == other[i] for other in below for i, cell in enumerate(row[: len(other)]))
            wordy = any(_is_sentence(cell) and not names_in([cell], expected) for cell in row)
            if len(row) == 1 or not (recurs or wordy):
                return position
        widest_above = max(widest_above, filled)
    return None


def _is_sentence(cell: str) -> bool:
    return count_words(cell) > (1 if cell.endswith((".", "!", "?")) else 3)


def _count_titles(rows: list[list[str]]) -> int:
    """Leading rows with only their first filled cell, in a table that has more."""
    filled = [sum(map(bool, row)) for row in rows]
    top = next((position for position, cells in enumerate(filled[:MAX_TITLE_ROWS]) if cells > 1), 0)
    mostly_wider = sum(cells > 1 for cells in filled[top:]) > len(filled[top:]) / 2
    # A row such as ",text" is a header above an index, or data with a gap.
    leftmost = next(position for position, cell in enumerate(rows[top]) if cell)
    return top if mostly_wider and all(any(row[: leftmost + 1]) for row in rows[:top]) else 0


def _is_header(top: list[str], below: list[list[str]], listed: bool) -> bool | None:
    """Whether the top row is unlike the rows below it; None if the columns disagree or say nothing."""
    below = [row for row in below if row != top]
    if len(top) == 1 and (listed or not below or re.search(r"[.!?,]", top[0])):
        return False
    votes = set()
    for position, cell in enumerate(map(label_key, top)):
        column = Counter(label_key(row[position]) for row in below if position < len(row) and row[position])
        if not cell or not column:
            continue
        if cell in column:
            return False
        if all(map(NUMBER.fullmatch, column)):
            votes.add(not NUMBER.fullmatch(cell))
        elif all(re.search(r"\d", value) and count_words(value) <= 1 for value in column):  # Ids and dates.
            votes.add(not re.search(r"\d", cell) or bool(re.fullmatch(r"(v|col|column)\W?\d", cell)))
        elif len(top) > 1 and len(column) <= column.total() / 2:
            # Labels recur. One that does not marks a header, unless there are others like it.
            lone = sum(count == 1 for count in column.values())
            votes |= {True} if lone <= 0.05 * column.total() else {True, False}
        elif _is_sentence(cell):
            votes.add(False)
    return votes.pop() if len(votes) == 1 else None
