"""Texts without labels, as training takes them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keras_mvn.data.columns import choose_text_columns, joined_texts
from keras_mvn.data.memory import as_texts
from keras_mvn.data.options import ReadOptions
from keras_mvn.data.readers import open_table
from keras_mvn.data.table import Table


def unlabelled_texts(source: Any, options: ReadOptions | None, text_columns: tuple[str, ...]) -> Iterator[list[str]]:
    """Chunks of the texts in a file, a table or memory. A wrong path or column is refused at once."""
    if not isinstance(source, str | Path | Table):
        return iter([[] if source is None else as_texts(source, text_columns)])
    options = options or ReadOptions()
    table = source if isinstance(source, Table) else open_table(source, options, remembered_text_columns=text_columns)
    positions = choose_text_columns(table, options.text_columns, None, text_columns)
    return (joined_texts(table, block, positions) for block in table.blocks())
