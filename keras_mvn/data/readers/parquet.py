"""Parquet, with its own types."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from keras_mvn.data.source import Source
from keras_mvn.data.table import BLOCK_CHARACTERS, BLOCK_ROWS, Block, Table
from keras_mvn.errors import InputError


def read_parquet(source: Source) -> Table:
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
    return Table(source.name, schema.names, blocks, types=schema.types)


@contextmanager
def _opened(source: Source) -> Iterator[Any]:
    from pyarrow import ArrowException, parquet

    try:
        with source.binary() as file:
            yield parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
    except (ArrowException, OSError) as error:
        raise InputError(f"{source.name} is a damaged or incomplete Parquet file. Write it again.") from error
