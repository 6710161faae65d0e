"""Labelled examples that stay in their file."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from keras_mvn.data import limits
from keras_mvn.data.columns import LABEL_NAMES, choose_label_column, choose_text_columns, describe, joined_texts
from keras_mvn.data.examples import Chunk
from keras_mvn.data.labels import check_are_classes, label_key, merge_spellings
from keras_mvn.data.options import ReadOptions
from keras_mvn.data.readers import open_table
from keras_mvn.data.table import Block, Table, cell_text, name_key
from keras_mvn.errors import InputError

logger = logging.getLogger(__name__)

ROWS_NAMED = 10


class FileExamples:
    """The usable rows of a table. One pass checks and counts them; `chunks()` reads the file again.

    `text_columns` is empty and `label_column` is None where the file does not name them.
    """

    def __init__(self, table: Table, texts: Sequence[int], label: int, known_classes: Any = None) -> None:
        self.table, self._texts, self._label = table, texts, label
        names = [table.header[position].strip() for position in texts]
        self.text_columns = tuple(names) if table.has_header and all(names) else ()
        self.label_column = (table.header[label].strip() or None) if table.has_header else None
        self.skipped = 0
        counts = self._count_labels(known_classes)
        self._length = counts.total()
        self.classes, self._positions = merge_spellings(counts, known_classes)

    def __len__(self) -> int:
        return self._length

    def chunks(self) -> Iterator[Chunk]:
        for block in self.table.blocks():
            texts, labels, usable = self._read(block)
            positions = np.array([self._positions[label] for label in compress(labels, usable)], np.int32)
            if len(positions):
                yield Chunk(list(compress(texts, usable)), positions, np.ones(len(positions), np.float32))

    def _read(self, block: Block) -> tuple[list[str], list[str], list[bool]]:
        texts = joined_texts(self.table, block, self._texts)
        labels = [
            cell if type(cell) is str else self._only_label(cell, row, block)
            for cell, row in zip(block.columns[self._label], block.row_numbers, strict=True)
        ]
        return texts, labels, [bool(text.strip() and label.strip()) for text, label in zip(texts, labels, strict=True)]

    def _only_label(self, cell: Any, row: int, block: Block) -> str:
        if not isinstance(cell, list):
            return cell_text(cell)
        if len(cell) > 1:
            name = block.shard or self.table.name
            raise InputError(f"{name} has several labels a row, as in row {row}. Keep one for each text.")
        return cell_text(cell[0]) if cell else ""

    def _count_labels(self, known_classes: Any) -> Counter[str]:
        counts: Counter[str] = Counter()
        named_rows: list[str] = []
        for block in self.table.blocks():
            texts, labels, usable = self._read(block)
            counts.update(compress(labels, usable))
            unusable = [position for position, kept in enumerate(usable) if not kept]
            self.skipped += len(unusable)
            for position in unusable[: ROWS_NAMED - len(named_rows)]:
                shard = f" of {block.shard}" if block.shard else ""
                named_rows.append(
                    f"{block.row_numbers[position]}{shard} (no {'label' if texts[position].strip() else 'text'})"
                )
            if len(counts) > limits.MAX_CLASSES and len(set(map(label_key, counts))) > limits.MAX_CLASSES:
                break  # It is refused below, whatever the rest holds.
        if not counts:
            raise InputError(
                f"{self.table.name} has no row with both a text in column {describe(self.table, self._texts)} and a "
                f"label in {describe(self.table, [self._label])}. {self.table.advice_without_labels}"
            )
        known = set() if known_classes is None else {label_key(str(label)) for label in known_classes}
        # A small test file may well show each of a model's classes just once.
        unknown = set(map(label_key, counts)) - known
        if len(unknown) > len(counts) / 2 or not known:
            column = f"Column {describe(self.table, [self._label])} of {self.table.name}"
            check_are_classes(counts, column, name_key(self.label_column or "") in LABEL_NAMES)
        if self.skipped:
            rows = ", ".join(named_rows) + (" and more" if self.skipped > ROWS_NAMED else "")
            plural = "s" if self.skipped > 1 else ""
            logger.warning(
                "Skipped %d unusable row%s of %s: row%s %s.", self.skipped, plural, self.table.name, plural, rows
            )
        return counts


def read_examples(
    source: str | Path,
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
    texts = choose_text_columns(table, options.text_columns, options.label_column, remembered_text_columns)
    label = choose_label_column(table, options.label_column, texts)
    logger.info("%s: text from column %s, label from %s.", table.name, describe(table, texts), describe(table, [label]))
    return FileExamples(table, texts, label, known_classes)
