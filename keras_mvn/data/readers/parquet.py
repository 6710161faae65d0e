"""Parquet, with its own types."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from keras_mvn.data.source import Source
from keras_mvn.data.table import BLOCK_CHARACTERS, BLOCK_ROWS, Block, Table
from keras_mvn.errors import InputError


def read_parquet(source: Source) -> Table:
    """Streams the rows, and keeps the columns' types for an output."""

    def blocks() -> Iterator[Block]:
        next_row = 2  # As if under a header.
        with _opened(source) as file:
            for batch in file.iter_batches(batch_rows, use_threads=False):
                yield Block(range(next_row, next_row + len(batch)), [column.to_pylist() for column in batch.columns])
                next_row += len(batch)

    with _opened(source) as file:
        schema, metadata = file.schema_arrow, file.metadata
    size = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
    batch_rows = min(BLOCK_ROWS, 1 + BLOCK_CHARACTERS * metadata.num_rows // max(size, 1))
    names = _class_names(schema)
    label = next(iter(names)) if len(names) == 1 else None
    return Table(source.name, schema.names, blocks, types=schema.types, default_label_column=label, class_names=names)


def _class_names(schema: Any) -> dict[str, dict[str, str]]:
    """Hugging Face stores classes as numbers, with their names in the file's metadata."""
    try:
        features = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]
    except KeyError, ValueError:
        return {}
    names = {}
    for column, feature in features.items():
        # A column with several classes a row wraps its feature, in a way that depends on the release.
        inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if isinstance(inner, dict) and inner.get("_type") == "ClassLabel":
            names[column] = {str(number): name for number, name in enumerate(inner.get("names", ()))}
    return names


@contextmanager
def _opened(source: Source) -> Iterator[Any]:
    from pyarrow import ArrowException, parquet

    try:
        with source.binary() as file:
            yield parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
    except (ArrowException, OSError) as error:
        raise InputError(f"{source.name} is a damaged or incomplete Parquet file. Write it again.") from error
