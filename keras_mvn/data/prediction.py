"""A table in, the same table with a model's answers beside it out."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from keras_mvn.data.atomic import check_writable
from keras_mvn.data.columns import choose_text_columns, describe, joined_texts
from keras_mvn.data.options import ReadOptions
from keras_mvn.data.readers import open_table
from keras_mvn.data.table import Block, Table, name_key
from keras_mvn.data.writers import write_table, writer_for

logger = logging.getLogger(__name__)

Predict = Callable[[list[str]], Mapping[str, np.ndarray | list[Any]]]


def check_prediction_input(
    source: str | Path | Table,
    output: Path | None,
    options: ReadOptions | None = None,
    *,
    remembered_text_columns: Sequence[str] | None = None,
) -> Table:
    """Refuses what it can before a model is loaded. Give the result to `predict_table`: a pipe is read only once.

    Leave `remembered_text_columns` as None while they are not known; an unclear text column is then not yet an error.
    """
    options = options or ReadOptions()
    if output is not None:
        check_writable(output, [source])
        writer_for(output)
    if not isinstance(source, Table):
        source = open_table(source, options, remembered_text_columns=remembered_text_columns or ())
    if options.text_columns or remembered_text_columns is not None:
        choose_text_columns(source, options.text_columns, options.label_column, remembered_text_columns or ())
    return source


def predict_table(
    source: str | Path | Table,
    output: Path | None,
    options: ReadOptions | None,
    predict: Predict,
    *,
    remembered_text_columns: Sequence[str] = (),
) -> int:
    """Writes each input row followed by the columns that `predict` gives for it, and returns the number of rows.

    `predict` sees blank texts too, but their new cells are left empty. Without `output`, CSV goes to standard output.
    """
    options = options or ReadOptions()
    table = check_prediction_input(source, output, options, remembered_text_columns=remembered_text_columns)
    positions = choose_text_columns(table, options.text_columns, options.label_column, remembered_text_columns)
    logger.info("%s: text from column %s.", table.name, describe(table, positions))
    if len(positions) < len(remembered_text_columns) and not options.text_columns:
        logger.warning("The model was trained on %s; %s lacks some.", " + ".join(remembered_text_columns), table.name)

    def answered() -> Iterator[tuple[Block, list[str], Mapping[str, Any]]]:
        for block in table.blocks():
            texts = joined_texts(table, block, positions)
            yield block, texts, predict(texts)

    results = answered()
    first = next(results, None)
    new_columns = first[2] if first else predict([""])  # A table without rows still gets its header.
    header = [*table.header, *free_names(table, list(new_columns))]
    types = [*(table.types or ["string"] * len(table.header)), *map(_arrow_type, new_columns.values())]

    def blocks() -> Iterator[Block]:
        for block, texts, answers in chain([first] if first else [], results):
            blank = [position for position, text in enumerate(texts) if not text.strip()]
            yield replace(block, columns=[*block.columns, *(_cells(answers[name], blank) for name in new_columns)])

    return write_table(Table(table.name, header, blocks, types=types), output)


def free_names(table: Table, names: list[str]) -> list[str]:
    """If one name is taken, all get the same prefix: they belong together, and a suffix would read as a rank."""
    taken, free = set(map(name_key, table.header)), names
    while taken.intersection(map(name_key, free)):
        free = [f"new_{name}" for name in free]
    if free != names:
        clash = next(name for name in names if name_key(name) in taken)
        logger.warning(
            "%s already has a column %r; the new ones are %s.", table.name, clash, ", ".join(map(repr, free))
        )
    return free


def _cells(values: Any, blank: list[int]) -> list[Any]:
    if isinstance(values, np.ndarray) and values.dtype == np.float32:
        values = values.astype(np.float64).round(7)  # Widening alone would turn 0.9 into 0.8999999761581421.
    if isinstance(values, np.ndarray) and values.dtype != object:
        cells = values.tolist()
        blank = [*blank, *np.flatnonzero(values != values)]
    elif isinstance(values[0], np.ndarray):
        cells = [_cells(cell, []) for cell in values]
    else:
        cells = [None if cell != cell else cell.item() if isinstance(cell, np.generic) else cell for cell in values]
    for position in blank:
        cells[position] = None
    return cells


def _arrow_type(values: Any) -> Any:
    if isinstance(values, np.ndarray) and values.dtype != object:
        return {"f": "double", "b": "bool", "i": "int64", "u": "int64"}.get(values.dtype.kind, "string")
    if isinstance(values[0], np.ndarray):
        import pyarrow as pa

        return pa.list_(pa.type_for_alias(_arrow_type(values[0])))
    kind = next((type(cell) for cell in _cells(values, []) if cell is not None), str)
    return {bool: "bool", int: "int64", float: "double"}.get(kind, "string")
