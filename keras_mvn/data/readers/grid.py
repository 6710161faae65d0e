"""Rows of cells, from CSV or a worksheet, to a table: titles, the header and empty rows."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import Any

from keras_mvn.data.columns import LABEL_NAMES, SUBJECT_NAMES, TEXT_NAMES, count_words, mostly
from keras_mvn.data.table import NumberedRow, Table, as_strings, in_blocks, name_key
from keras_mvn.errors import InputError

logger = logging.getLogger(__name__)

KNOWN_NAMES = TEXT_NAMES | SUBJECT_NAMES | LABEL_NAMES | {"id", "date", "rating", "score"}
KNOWN_NAMES |= {"startdate", "enddate", "progress", "responseid"}  # Qualtrics names its questions Q1, Q2 and so on.
SAMPLE_ROWS = 500
MAX_TITLE_ROWS = 20

Grid = Callable[[], Iterator[Sequence[Any]]]


def table_from_grid(
    name: str, grid: Grid, header: bool | None, expected: set[str], *, plain: bool = False, may_spill: bool = False
) -> Table:
    """Finds the header, or stops where it cannot. Only rows that it names in a message are left out.

    Args:
        name: What messages call the source.
        grid: Gives all rows from the top, empty ones included, each time it is called.
        header: Whether there is a header, if the user said so.
        expected: The keys of column names that the user or a model gave.
        plain: Whether the source may well be one text a line, with no header.
        may_spill: Whether the separator is also punctuation, so that an unquoted text can spill into the next cell.
    """
    filled = ((number, as_strings(row)) for number, row in enumerate(grid(), 1) if "".join(as_strings(row)).strip())
    sample = dict(islice(filled, SAMPLE_ROWS))
    if not sample:
        raise InputError(f"{name} is empty.")
    numbers, rows = list(sample), [list(map(_bare, row)) for row in sample.values()]
    top = None if header is False else _find_header(name, numbers, rows, header, expected, plain)
    if top is None:
        width = max(len(rows[0]), Counter(map(len, rows)).most_common(1)[0][0])
        names = ["text"] if width == 1 else [f"column_{position + 1}" for position in range(width)]
        last, body = 0, rows
    else:
        names = sample[numbers[top]]
        end = top + len(list(takewhile(lambda row: _continues_header(row, rows[top]), rows[top + 1 : top + 3])))
        if left_out := [*numbers[:top], *numbers[top + 1 : end + 1]]:
            logger.warning("%s: the header is row %d; left out row(s) %s.", name, numbers[top], str(left_out)[1:-1])
        last, body = numbers[end], rows[end + 1 :]
    shortest = min((len(row) for row in body if may_spill and len(row) > 1), default=len(names))
    data = _DataRows(name, grid, last, len(names), () if top is None else names, min(shortest, len(names)), may_spill)
    return Table(name, names, lambda: in_blocks(data), has_header=top is not None)


def names_in(row: Sequence[str], expected: set[str]) -> int:
    """How many cells are known column names. An expected one counts twice, as it is enough to mark the header."""
    return sum(2 if key in expected else key in KNOWN_NAMES for key in (name_key(cell[:300]) for cell in row))


@dataclass
class _DataRows:
    """The rows of `grid` below row `last`, padded or cut to `width`."""

    name: str
    grid: Grid
    last: int
    width: int
    header: Sequence[str]
    shortest: int  # How few cells a whole row has been seen to have.
    may_spill: bool
    reported: bool = False

    def __iter__(self) -> Iterator[NumberedRow]:
        width, shortest, repeated = self.width, self.shortest, []
        keys = [name_key(_bare(name)) for name in self.header]
        last_names = {spelling for n in self.header[-1:] for spelling in (n, n.lower(), n.upper(), n.title())}
        for number, row in enumerate(islice(self.grid(), self.last, None), self.last + 1):
            if not len(row) == width == shortest:
                row = self._fitted(number, row)
            if width == 1:  # An empty row is a blank text, and keeps its place.
                yield number, row
            elif row[-1] in last_names and [name_key(_bare(cell)) for cell in as_strings(row)] == keys:
                repeated.append(number)  # Files were joined end to end.
            elif str(row[0]).strip() or "".join(map(str, row)).strip():
                yield number, row
        if repeated and not self.reported:
            self.reported = True
            shown = str(repeated[:10])[1:-1]
            logger.warning("%s: left out %d repeat(s) of the header, from row(s) %s.", self.name, len(repeated), shown)

    def _fitted(self, number: int, row: Sequence[str]) -> list[str]:
        # Where rows vary in length, a comma in an unquoted text shows only by the space that follows it.
        spills = self.may_spill and len(row) > self.shortest and re.search(r"[^\W\d]\0 \S", "\0".join(row))
        if spills or "".join(row[self.width :]).strip():
            raise InputError(
                f"Row {number} of {self.name} has {len(row)} cells, not {self.shortest if spills else self.width}. "
                "Put quotes around texts that hold the separator, or pass --separator (none, for a text a line)."
                + " If no text is split, pass --quote '\"'."
                * bool(spills)
            )
        return [*row[: self.width], *[""] * (self.width - len(row))]


def _find_header(
    name: str, numbers: list[int], rows: list[list[str]], stated: bool | None, expected: set[str], plain: bool
) -> int | None:
    """The header's position among `rows`, or None where all of them are data."""
    if max(map(len, rows)) == 1:
        keys = [name_key(cell[:300]) for (cell,) in rows[: 1 if plain else MAX_TITLE_ROWS]]
        named = [
            top for top, key in enumerate(keys) if key in expected or (top == 0 and key in TEXT_NAMES | SUBJECT_NAMES)
        ]
        if named or stated or plain:
            return named[0] if named else 0 if stated else None
    titles = len(list(takewhile(lambda top: _is_title(rows[top], rows[top + 1 :]), range(MAX_TITLE_ROWS))))
    for top, row in enumerate(rows[titles : titles + MAX_TITLE_ROWS], titles):
        below = [other for other in rows[top + 1 :] if other != row and not _continues_header(other, row)]
        # A cell that recurs in its column is a label, even if it reads "question" or "review".
        if names_in(row, expected) > 1 and names_in(_unique_cells(row, below), expected) > 1:
            if any(sum(map(bool, above)) > max(1, len(_unique_cells(above, below))) for above in rows[:top]):
                raise InputError(
                    f"Row {numbers[top]} of {name} looks like a header, but the rows above it look like data. "
                    "Move it to the top, or pass --no-header."
                )
            return top
    is_header = stated or _differs_from_data(rows[titles], [row for row in rows[titles + 1 :] if row != rows[titles]])
    if is_header is None:
        raise InputError(
            f"Cannot tell whether row {numbers[titles]} of {name} is a header. Pass --header or --no-header."
        )
    if not stated:
        verdict = "the header; pass --no-header" if is_header else "data, not a header; pass --header"
        logger.info("%s: took row %d for %s if that is wrong.", name, numbers[titles], verdict)
    return titles if is_header else None


def _bare(cell: str) -> str:
    """Where files were joined end to end, a byte-order mark hides the first cell's quotes from the parser."""
    return (cell.strip('\ufeff"') if cell.startswith("\ufeff") else cell).strip()


def _is_title(row: list[str], below: list[list[str]]) -> bool:
    """One filled cell, at the left edge of a wider table. A row such as ",text" is a header above an index."""
    cells = [position for position, cell in enumerate(row) if cell]
    return len(cells) == 1 and mostly(sum(map(bool, other[cells[0] :])) > 1 for other in below)


def _unique_cells(row: list[str], below: list[list[str]]) -> list[str]:
    """The filled cells that no row below has in the same column."""
    return [cell for at, cell in enumerate(row) if cell and not any(other[at : at + 1] == [cell] for other in below)]


def _continues_header(row: list[str], header: list[str]) -> bool:
    """Qualtrics writes two more rows under its header: the questions in full, and their import ids."""
    return row[0].startswith('{"ImportId"') or (header[0], row[0]) == ("StartDate", "Start Date")


def _differs_from_data(top: list[str], below: list[list[str]]) -> bool | None:
    """Whether the top row is unlike the rows below it; None if the columns disagree or say nothing."""
    verdicts = set()
    for position, cell in enumerate(top):
        column = Counter(row[position].casefold() for row in below if position < len(row) and row[position])
        if cell.casefold() in column:
            return False
        if names_in([cell], set()):
            verdicts.add(True)
        elif count_words(cell) > (1 if cell.endswith((".", "!", "?")) else 3):
            verdicts.add(False)
        elif cell and column and all(re.search(r"\d", value) and count_words(value) <= 1 for value in column):
            verdicts.add(not re.search(r"\d", cell) or bool(re.fullmatch(r"(?i)(v|q|col|column)\W?\d", cell)))
        elif cell and len(top) > 1 and mostly((column[value] > 1 for value in column.elements()), 0.95):
            verdicts.add(True)  # The labels below all recur, and this cell does not.
    return False if not below and not verdicts else verdicts.pop() if len(verdicts) == 1 else None
