"""Labelled examples that stay in their file."""

import logging
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress
from typing import Any

import numpy as np

from keras_mvn.data import limits, sheets
from keras_mvn.data.columns import (
    LABEL_NAMES,
    choose_label_columns,
    choose_text_columns,
    describe,
    find_positions,
    joined_texts,
    names_of,
    stated_columns,
)
from keras_mvn.data.examples import Chunk, Examples, object_column
from keras_mvn.data.label_cells import LabelReader, Labels
from keras_mvn.data.labels import (
    check_are_classes,
    check_class_count,
    check_not_flags,
    check_not_joined,
    label_key,
    merge_spellings,
)
from keras_mvn.data.options import ReadOptions
from keras_mvn.data.readers import open_table
from keras_mvn.data.readers.shards import join_tables
from keras_mvn.data.splits import split_by_date, split_by_group
from keras_mvn.data.table import Block, Table, cell_text, name_key
from keras_mvn.errors import InputError

logger = logging.getLogger(__name__)

ROWS_NAMED = 10
# A file whose cells and texts take less memory than this is read only once.
KEPT_BYTES = 2**28


class FileExamples(Examples):
    """The usable rows of a table. One pass checks and counts them; `chunks()` reads a large file again.

    Args:
        table: The rows.
        texts: The positions of the columns that are joined into the text.
        labels: The positions of the columns of labels.
        options: How the user said that labels are written.
        known_classes: The classes of the model that the examples are for.

    Attributes:
        label_column: The name of the first column of labels, or None where the file does not name it.
        skipped: How many rows lack a text or a label.
    """

    def __init__(
        self, table: Table, texts: Sequence[int], labels: Sequence[int], options: ReadOptions, known_classes: Any = None
    ) -> None:
        self.table, self._texts, self._options = table, texts, options
        self.text_columns, self.sources = names_of(table, texts), table.sources
        self.name = table.name
        self.label_column = next(iter(names_of(table, labels)), None)
        self._column = f"Column {describe(table, labels)} of {table.name}"
        known = set() if known_classes is None else {label_key(str(label)) for label in known_classes}
        self._reader = LabelReader(table, labels, options, known)

        counted, examples_of_skipped = self._survey()
        found = {cell: rows for cell, rows in counted.items() if cell is not None}
        self.multi_label = any(len(set(map(label_key, cell))) > 1 for cell in found)
        if self.multi_label:
            check_not_flags(found, self._column)
        else:
            found.pop((), None)  # Only among several labels does an empty list say that none applies.
        spellings: Counter[str] = Counter()
        for cell, rows in found.items():
            spellings.update(dict.fromkeys(cell, rows))
        self._check_labels(spellings, known)
        self._length = sum(found.values())
        self.skipped = counted.total() - self._length
        self._report_skipped([row for cell, rows in examples_of_skipped.items() if cell not in found for row in rows])
        self.classes, places = merge_spellings(spellings, known_classes)
        self._positions: dict[Labels, tuple[int, ...]] = {cell: tuple({places[x] for x in cell}) for cell in found}

    def __len__(self) -> int:
        return self._length

    def chunks(self) -> Iterator[Chunk]:
        for _, texts, cells in self._blocks():
            usable = list(map(self._positions.__contains__, cells))
            if sets := list(map(self._positions.__getitem__, compress(cells, usable))):
                labels = object_column(sets) if self.multi_label else np.array([only for (only,) in sets], np.int32)
                yield Chunk(list(compress(texts, usable)), labels, np.ones(len(labels), np.float32))

    def rows(self) -> Iterator[tuple[int, str | None, tuple[Any, ...]]]:
        """For each example: its number as a spreadsheet shows it, its file if there are several, and its cells."""
        for block, _, labels in self._blocks():
            rows = zip(block.row_numbers, zip(*block.columns, strict=True), strict=True)
            usable = map(self._positions.__contains__, labels)
            yield from ((number, block.shard, cells) for number, cells in compress(rows, usable))

    def row_names(self, rows: Sequence[int]) -> list[str]:
        """Each row's number as a spreadsheet shows it, with its file if there are several."""
        wanted = set(rows)
        found = {
            row: f"{number} of {shard}" if shard else str(number)
            for row, (number, shard, _) in enumerate(self.rows())
            if row in wanted
        }
        return [found[row] for row in rows]

    def cells(self, name: str) -> list[str]:
        """Each example's cell in the column called `name`, as text. It is "" where its file has no such column."""
        found = find_positions(self.table.header, name)
        return [cell_text(cells[found[0]]) for _, _, cells in self.rows()] if found else [""] * len(self)

    def _blocks(self) -> Iterable[tuple[Block, list[str], list[Labels]]]:
        return self._kept or ((block, *self._read(block)) for block in self.table.blocks())

    def _read(self, block: Block) -> tuple[list[str], list[Labels]]:
        """A row without a text has no labels either."""
        texts, cells = joined_texts(self.table, block, self._texts), self._reader.read(block)
        return texts, [cell if text.strip() else None for text, cell in zip(texts, cells, strict=True)]

    def _survey(self) -> tuple[Counter[Labels], dict[Labels, list[tuple[int, str]]]]:
        """How many rows have each set of labels, and the first rows with none, as their order and description."""
        counts: Counter[Labels] = Counter()
        unlabelled: dict[Labels, list[tuple[int, str]]] = defaultdict(list)
        keys: set[str] = set()
        self._kept: list[tuple[Block, list[str], list[Labels]]] = []
        size = 0
        for block in self.table.blocks():
            texts, cells = self._read(block)
            if size < KEPT_BYTES:
                size += sum(map(sys.getsizeof, chain(texts, cells, *block.columns)))
            self._kept = [*self._kept, (block, texts, cells)] if size < KEPT_BYTES else []
            before = counts.total()
            for at in (at for at, cell in enumerate(cells) if not cell and len(unlabelled[cell]) < ROWS_NAMED):
                row = f"{block.row_numbers[at]}{f' of {block.shard}' if block.shard else ''}"
                lacking = (
                    "text" if not texts[at].strip() else "label" if self._reader.answer is None else "accepted label"
                )
                unlabelled[cells[at]].append((before + at, f"{row} (no {lacking})"))
            keys.update(label_key(label) for cell in set(cells) - counts.keys() for label in cell or ())
            counts.update(cells)
            if len(keys) > limits.MAX_CLASSES:
                break  # It is refused, whatever the rest holds.
        return counts, unlabelled

    def _check_labels(self, counts: Counter[str], known: set[str]) -> None:
        keys = set(map(label_key, counts))
        if not keys or keys == {"-1"} - known:  # Published test sets hide their labels behind -1.
            raise InputError(
                f"{self.table.name} has no row with both a text in column {describe(self.table, self._texts)} and a "
                f"label in {describe(self.table, self._reader.positions)}. {self.table.advice_without_labels}"
            )
        if not self._options.whole_labels:
            if not self._options.label_separator:
                check_not_joined(counts, known, self._column)
            # A small test file may well show each of a model's classes just once.
            if len(keys - known) > len(counts) / 2:
                named = name_key(self.label_column or "") in LABEL_NAMES
                check_are_classes(counts, self._column, named, stated=bool(self._options.label_column))
        check_class_count(keys, self._column)
        if len(keys) == 1 and self._reader.answer not in (None, *self._reader.positions):
            logger.warning("To learn which rows were accepted and which rejected, pass --label-column answer.")

    def _report_skipped(self, rows: list[tuple[int, str]]) -> None:
        if self.skipped:
            named = ", ".join(row for _, row in sorted(rows)[:ROWS_NAMED]) + " and more" * (self.skipped > ROWS_NAMED)
            plural = "s" if self.skipped > 1 else ""
            logger.warning(
                "Skipped %d unusable row%s of %s: row%s %s.", self.skipped, plural, self.table.name, plural, named
            )


def _lined_up(table: Table, first: Table, texts: list[int], labels: list[int], options: ReadOptions) -> Table:
    """`table`, once it is sure to have the label column and a text column that were chosen in `first`."""
    text_names, label_names = ([first.header[position] for position in chosen] for chosen in (texts, labels))
    if sheets.is_sheet(table):
        return sheets.renamed_like(table, text_names, label_names, options.text_columns)
    for names, chosen in ((text_names, texts), (label_names, labels)):
        if not set(map(name_key, names)).intersection(map(name_key, table.header)):
            raise InputError(f"{table.name} has no column {describe(first, chosen)}. Use the same name in every file.")
    return table


def read_examples(
    source: Any,
    options: ReadOptions | None = None,
    *,
    remembered_text_columns: Sequence[str] = (),
    known_classes: Sequence[Any] | np.ndarray | None = None,
) -> FileExamples:
    """Reads labelled texts, for `fit`, `evaluate` and the workflows.

    Args:
        source: A file, a folder, a pattern, `tfds:NAME`, "-" or a data frame, or a list of them to join by column name.
        options: Whatever the files leave ambiguous.
        remembered_text_columns: The columns that a model was trained on, which are preferred.
        known_classes: A model's classes. The result's `classes` are these, in their order and type, followed by the
            other labels, sorted.

    Returns:
        The rows that have both a text and a label. The others are counted and named in the log.
    """
    options = options or ReadOptions()
    table = open_table(source, options, remembered_text_columns=remembered_text_columns)
    # The first source says which columns are read, unless it is a sheet from `suggest` and another is not.
    first, *others = sorted(table.parts or [table], key=sheets.is_sheet)
    option = "--group-column" if options.group_column else "--date-column"
    split = stated_columns(first, options.group_column or options.date_column, option)[:1]
    taken = [*split, *sheets.own_columns(first)]
    texts = choose_text_columns(
        first, options.text_columns, options.label_column, remembered_text_columns, taken, needs_label=True
    )
    labels = choose_label_columns(first, options.label_column, [*texts, *split])
    table = join_tables([first, *(_lined_up(other, first, texts, labels, options) for other in others)])
    logger.info("%s: text from column %s, label from %s.", table.name, describe(table, texts), describe(table, labels))
    examples = FileExamples(table, texts, labels, options, known_classes)
    if sheets.is_sheet(first) or any(map(sheets.is_sheet, others)):
        examples.may_validate = np.array(
            [name_key(cell) != sheets.UNCERTAIN for cell in examples.cells(sheets.PICKED_AS)]
        )
    for position in split:
        keys = [cells[position] for _, _, cells in examples.rows()]
        column = f"Column {describe(table, split)} of {table.name}"
        examples.split = split_by_group(keys) if options.group_column else split_by_date(keys, column)
    return examples
