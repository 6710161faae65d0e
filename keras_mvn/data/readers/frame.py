"""A data frame, such as one of pandas or Polars."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from keras_mvn.data.table import BLOCK_ROWS, Block, Table
from keras_mvn.errors import InputError


def is_frame(value: Any) -> bool:
    """Whether `value` has named columns. This loads no data-frame library."""
    return hasattr(type(value), "columns") and hasattr(value, "__array__")


def read_frame(frame: Any) -> Table:
    """Rows are numbered by position, from 0. Missing values become None, and arrays become lists."""
    import pandas as pd

    names = list(frame.column_names if hasattr(type(frame), "column_names") else frame.columns)  # Arrow's differ.
    if not names:
        raise InputError("The data frame has no columns.")
    cells = np.asarray(frame, object)
    columns = np.where(pd.isna(cells), np.array(None), cells).T

    def blocks() -> Iterator[Block]:
        for start in range(0, len(cells), BLOCK_ROWS):
            part = columns[:, start : start + BLOCK_ROWS].tolist()
            listed = [[cell.tolist() if type(cell) is np.ndarray else cell for cell in column] for column in part]
            yield Block(range(start, start + len(part[0])), listed)

    return Table(
        "the data frame",
        list(map(str, names)),
        blocks,
        has_header=any(isinstance(name, str) for name in names),
        advice_without_text="Pass that column alone, or name several in "
        "`read_examples(frame, ReadOptions(text_columns=...))`.",
    )
