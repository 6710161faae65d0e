"""The one shape that every file format is read into."""

import json
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, islice
from operator import length_hint
from pathlib import Path
from typing import Any

BLOCK_ROWS = 8192
# Blocks of long documents are cut short, so that memory does not depend on their length either.
BLOCK_CHARACTERS = 2**23
SAMPLE_ROWS = 1000

# A row's number as a spreadsheet or editor shows it, and its cells.
NumberedRow = tuple[int, Sequence[Any]]


@dataclass(frozen=True)
class Block:
    """Consecutive rows, column by column."""

    row_numbers: Sequence[int]
    columns: Sequence[Sequence[Any]]
    shard: str | None = None  # The file that the numbers count in, where a table has several.


@dataclass
class Table:
    """Rows that can be read again and again. Cells are strings, except in formats that have types of their own."""

    name: str
    header: Sequence[str]  # As typed; made up when the file has none.
    blocks: Callable[[], Iterator[Block]]
    has_header: bool = True
    types: Sequence[Any] | None = None  # Arrow types or their names, where the format knows them.
    sources: Sequence[Path] = ()  # The files and folders behind it, which no output may replace.
    # For a source that knows what its columns are for.
    default_text_columns: Sequence[str] = ()
    default_label_column: str | None = None
    class_names: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # For each column, by number.
    parts: Sequence[Table] = ()  # The sources that the user listed, if it joins several.
    choices: Mapping[str, Sequence[str]] = field(default_factory=dict)  # Drop-down lists for an Excel output.
    advice_without_text: str = "Pass --text-column, more than once to join columns."
    advice_without_labels: str = "The label -1 counts as none. Check --text-column and --label-column."

    @cached_property
    def names(self) -> list[str]:
        """The header, with a name of its own for every column."""
        names: dict[str, None] = {}
        for position, cell in enumerate(self.header, 1):
            names[_free_name(cell or f"column_{position}", names)] = None
        return list(names)

    @cached_property
    def first_rows(self) -> list[Sequence[Any]]:
        """The first cells of each column, by which columns are chosen."""
        block = next(self.blocks(), Block([], [[] for _ in self.header]))
        return [column[:SAMPLE_ROWS] for column in block.columns]

    @cached_property
    def sample(self) -> list[list[str]]:
        """The filled cells of `first_rows`, as text."""
        return [list(filter(None, map(str.strip, as_strings(column)))) for column in self.first_rows]


def name_key(name: str) -> str:
    """What is left of a column's name when letter case and spacing are ignored."""
    return " ".join(name.casefold().replace("_", " ").replace("-", " ").split())


def _free_name(name: str, taken: Container[str]) -> str:
    """`name`, or else the first of `name_2`, `name_3`... that is not taken."""
    return name if name not in taken else next(f"{name}_{n}" for n in count(2) if f"{name}_{n}" not in taken)


def in_blocks(rows: Iterable[NumberedRow]) -> Iterator[Block]:
    """Groups rows of equal width."""
    rows = iter(rows)
    while True:
        # One flat list: keeping thousands of row lists alive makes the garbage collector the main cost.
        numbers: list[int] = []
        cells: list[Any] = []
        characters = 0
        while len(numbers) < BLOCK_ROWS and characters <= BLOCK_CHARACTERS:
            counted = len(cells)
            for number, row in islice(rows, 32):
                numbers.append(number)
                cells += row
            if len(cells) == counted:
                break
            characters += sum(map(length_hint, cells[counted:]))
        if not numbers:
            return
        width = len(cells) // len(numbers)
        yield Block(numbers, [cells[position::width] for position in range(width)])


def as_strings(cells: Sequence[Any]) -> list[str]:
    """Cells as a text file would hold them."""
    if set(map(type, cells)) <= {str}:
        return list(cells)
    return [cell if type(cell) is str else cell_text(cell) for cell in cells]


def cell_text(cell: Any) -> str:
    """A missing value becomes "", and a nested one becomes JSON."""
    if isinstance(cell, float):
        return str(cell) if cell == cell else ""
    if isinstance(cell, list | dict | bool):
        return json.dumps(cell, ensure_ascii=False, default=str)
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return "" if cell is None else str(cell)
