"""The files that match a pattern, as one table."""

import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from keras_mvn.data.columns import describe
from keras_mvn.data.patterns import matching_paths
from keras_mvn.data.table import Block, Table, name_key
from keras_mvn.errors import InputError

logger = logging.getLogger(__name__)


def read_shards(pattern: str, read_file: Callable[[Path, Sequence[str]], Table]) -> Table:
    """`read_file` takes a shard, and column names that help to recognise its header."""
    paths = _shard_paths(pattern)
    first = read_file(paths[0], ())
    shards = [first, *(read_file(path, first.header if first.has_header else ()) for path in paths[1:])]
    lined_up = [(shard, _column_order(shard, first)) for shard in shards]
    logger.info("%s: reading %d file%s.", pattern, len(paths), "s" * (len(paths) > 1))

    def blocks() -> Iterator[Block]:
        for shard, order in lined_up:
            for block in shard.blocks():
                yield Block(block.row_numbers, [block.columns[position] for position in order], shard.name)

    types = [[shard.types[position] if shard.types else "string" for position in order] for shard, order in lined_up]
    shared_types = [kinds[0] if len(set(map(str, kinds))) == 1 else "string" for kinds in zip(*types, strict=True)]
    return Table(pattern, first.header, blocks, first.has_header, shared_types)


def _shard_paths(pattern: str) -> list[Path]:
    matches = matching_paths(pattern)
    folder = next(filter(Path.is_dir, matches), None)
    if folder and "**" not in pattern:
        raise InputError(f"{pattern} matches the folder {folder}. Narrow it to files, as in 'data/part-*.csv'.")
    paths = [path for path in matches if not path.is_dir()]
    if not paths:
        raise InputError(f"No file matches {pattern}. Check the path.")
    return paths


def _column_order(shard: Table, first: Table) -> list[int]:
    """Where `shard` has each of the first shard's columns."""
    wanted, found = (list(map(name_key, table.header)) for table in (first, shard))
    if found == wanted:
        return list(range(len(found)))
    if sorted(found) != sorted(wanted) or len(set(found)) < len(found):
        raise InputError(
            f"{shard.name} has the columns {describe(shard)}, but {first.name} has {describe(first)}. "
            "Give every shard the same columns, or narrow the pattern."
        )
    return [found.index(name) for name in wanted]
