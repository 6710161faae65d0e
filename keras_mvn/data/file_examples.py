"""Labelled examples that stay in their file."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any

import numpy as np

from keras_mvn.data import limits
from keras_mvn.data.columns import (
    LABEL_NAMES,
    choose_label_column,
    choose_text_columns,
    describe,
    joined_texts,
    names_of,
    stated_column,
)
from keras_mvn.data.examples import Chunk, Examples, object_column
from keras_mvn.data.labels import (
    cell_labels,
    check_are_classes,
    check_not_flags,
    check_not_joined,
    label_key,
    merge_spellings,
)
from keras_mvn.data.options import ReadOptions
from keras_mvn.data.readers import open_table
from keras_mvn.data.splits import split_by_date, split_by_group
from keras_mvn.data.table import Block, Table, as_strings, cell_text, name_key
from keras_mvn.errors import InputError

logger = logging.getLogger(__name__)

ROWS_NAMED = 10

LabelCell = str | tuple[str, ...]


class FileExamples(Examples):
    """The usable rows of a table. One pass checks and counts them; `chunks()` reads the file again.

    `text_columns` is empty and `label_column` is None where the file does not name them.
    """

    def __init__(
        self, table: Table, texts: Sequence[int], label: int, known_classes: Any = None, separator: str | None = None
    ) -> None:
        self.table, self._texts, self._label, self.label_separator = table, texts, label, separator
        self.text_columns, self.sources = names_of(table, texts), table.sources
        self.label_column = (table.header[label].strip() or None) if table.has_header else None
        self._column = f"Column {describe(table, [label])} of {table.name}"
        self._labels_in: dict[LabelCell, tuple[str, ...]] = {}

        cells, named_rows = self._count_cells()
        self.multi_label = any(len(set(map(label_key, self._labels_in[cell]))) > 1 for cell in cells)
        if self.multi_label:
            check_not_flags([self._labels_in[cell] for cell in cells], self._column)
        if self.multi_label and self.skipped:
            cells, named_rows = self._count_cells()  # An empty list now counts, as a text to which no label applies.
        counts: Counter[str] = Counter()
        for cell, rows in cells.items():
            counts.update(dict.fromkeys(self._labels_in[cell], rows))
        self._check_labels(counts, known_classes)
        self._report_skipped(named_rows)
        self._length = cells.total()
        self.classes, places = merge_spellings(counts, known_classes)
        self._positions = {cell: tuple({places[label] for label in self._labels_in[cell]}) for cell in cells}

    def __len__(self) -> int:
        return self._length

    def chunks(self) -> Iterator[Chunk]:
        for block in self.table.blocks():
            texts, cells, usable = self._read(block)
            if sets := [self._positions[cell] for cell in compress(cells, usable)]:
                labels = object_column(sets) if self.multi_label else np.array([only for (only,) in sets], np.int32)
                yield Chunk(list(compress(texts, usable)), labels, np.ones(len(labels), np.float32))

    def rows(self) -> Iterator[tuple[int, str | None, tuple[Any, ...]]]:
        """For each example: its number as a spreadsheet shows it, its shard if there are several, and its cells."""
        for block in self.table.blocks():
            rows = zip(block.row_numbers, zip(*block.columns, strict=True), strict=True)
            yield from ((number, block.shard, cells) for number, cells in compress(rows, self._read(block)[2]))

    def _read(self, block: Block) -> tuple[list[str], list[LabelCell], list[bool]]:
        texts = joined_texts(self.table, block, self._texts)
        cells = [
            cell if type(cell) is str else tuple(as_strings(cell)) if isinstance(cell, list) else cell_text(cell)
            for cell in block.columns[self._label]
        ]
        distinct = set(cells)
        self._labels_in |= {
            cell: cell_labels(cell, self.label_separator) for cell in distinct if cell not in self._labels_in
        }
        blank = {cell for cell in distinct if isinstance(cell, str) and not cell.strip()}
        filled = {cell for cell in distinct - blank if self.multi_label or self._labels_in[cell]}
        return texts, cells, [cell in filled and bool(text.strip()) for text, cell in zip(texts, cells, strict=True)]

    def _count_cells(self) -> tuple[Counter[LabelCell], list[str]]:
        """How many usable rows have each label cell, and the first rows that are not usable."""
        counts: Counter[LabelCell] = Counter()
        named_rows: list[str] = []
        keys: set[str] = set()
        self.skipped = 0
        for block in self.table.blocks():
            texts, cells, usable = self._read(block)
            found = Counter(compress(cells, usable))
            keys.update(label_key(label) for cell in found for label in self._labels_in[cell])
            counts.update(found)
            unusable = [position for position, kept in enumerate(usable) if not kept]
            self.skipped += len(unusable)
            for position in unusable[: ROWS_NAMED - len(named_rows)]:
                shard = f" of {block.shard}" if block.shard else ""
                named_rows.append(
                    f"{block.row_numbers[position]}{shard} (no {'label' if texts[position].strip() else 'text'})"
                )
            if len(keys) > limits.MAX_CLASSES:
                break  # It is refused, whatever the rest holds.
        return counts, named_rows

    def _check_labels(self, counts: Counter[str], known_classes: Any) -> None:
        if not counts:
            raise InputError(
                f"{self.table.name} has no row with both a text in column {describe(self.table, self._texts)} and a "
                f"label in {describe(self.table, [self._label])}. {self.table.advice_without_labels}"
            )
        known = set() if known_classes is None else {label_key(str(label)) for label in known_classes}
        # A small test file may well show each of a model's classes just once.
        unknown = set(map(label_key, counts)) - known
        if len(unknown) > len(counts) / 2 or not known:
            check_are_classes(counts, self._column, name_key(self.label_column or "") in LABEL_NAMES)
        else:
            check_not_joined(counts, known, self._column)

    def _report_skipped(self, named_rows: list[str]) -> None:
        if self.skipped:
            rows = ", ".join(named_rows) + (" and more" if self.skipped > ROWS_NAMED else "")
            plural = "s" if self.skipped > 1 else ""
            logger.warning(
                "Skipped %d unusable row%s of %s: row%s %s.", self.skipped, plural, self.table.name, plural, rows
            )


def read_examples(
    source: Any,
    options: ReadOptions | None = None,
    *,
    remembered_text_columns: Sequence[str] = (),
    known_classes: Sequence[Any] | np.ndarray | None = None,
) -> FileExamples:
    """Reads a labelled file, or anything else that `open_table` opens.

    With `known_classes`, `classes` is those, in their order and type, followed by the file's other labels, sorted.
    """
    options = options or ReadOptions()
    table = open_table(source, options, remembered_text_columns=remembered_text_columns)
    split_name, option = options.group_column or options.date_column, "group" if options.group_column else "date"
    split = stated_column(table, split_name, f"--{option}-column") if split_name else None
    taken = () if split is None else (split,)
    texts = choose_text_columns(table, options.text_columns, options.label_column, remembered_text_columns, taken)
    label = choose_label_column(table, options.label_column, texts, split)
    logger.info("%s: text from column %s, label from %s.", table.name, describe(table, texts), describe(table, [label]))
    examples = FileExamples(table, texts, label, known_classes, options.label_separator)
    if split is not None:
        keys = [cells[split] for _, _, cells in examples.rows()]
        column = f"Column {describe(table, [split])} of {table.name}"
        examples.split = split_by_group(keys) if options.group_column else split_by_date(keys, column)
    return examples
