"""The one shape that every file format is read into."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice
from pathlib import Path
from typing import Any

BLOCK_ROWS = 8192
# Blocks of long documents are cut short, so that memory does not depend on their length either.
BLOCK_CHARACTERS = 2**23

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
    sources: Sequence[Path] = ()  # The files, folders and patterns behind it, which no output may replace.
    # For a source that knows what its columns are for.
    default_text_columns: Sequence[str] = ()
    default_label_column: str | None = None
    advice_without_text: str = "Pass --text-column, more than once to join columns."
    advice_without_labels: str = "Check --text-column and --label-column."

    @cached_property
    def names(self) -> list[str]:
        """The header, with a name of its own for every column."""
        names: list[str] = []
        for position, cell in enumerate(self.header, 1):
            names.append(_free_name(cell or f"column_{position}", names))
        return names

    @cached_property
    def sample(self) -> list[list[str]]:
        """The first filled cells of each column, as text."""
        block = next(self.blocks(), Block([], [[] for _ in self.header]))
        return [[cell.strip() for cell in as_strings(column[:1000]) if cell.strip()] for column in block.columns]


def name_key(name: str) -> str:
    """What is left of a column's name when letter case and spacing are ignored."""
    return " ".join(name.casefold().replace("_", " ").replace("-", " ").split())


def _free_name(name: str, taken: Sequence[str]) -> str:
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
        for number, row in islice(rows, BLOCK_ROWS):
            numbers.append(number)
            cells += row
            for cell in row:
                if type(cell) is str:
                    characters += len(cell)
            if characters > BLOCK_CHARACTERS:
                break
        if not numbers:
            return
        width = len(cells) // len(numbers)
        yield Block(numbers, [cells[position::width] for position in range(width)])


def as_strings(cells: Sequence[Any]) -> list[str]:
    """Cells as a text file would hold them."""
    return [cell if type(cell) is str else cell_text(cell) for cell in cells]


def cell_text(cell: Any) -> str:
    if isinstance(cell, float):
        return str(cell) if cell == cell else ""
    if isinstance(cell, list | dict | bool):
        return json.dumps(cell, ensure_ascii=False, default=str)
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return "" if cell is None else str(cell)
