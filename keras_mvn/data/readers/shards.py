"""Several tables as one: the shards that match a pattern, or sources that the user lists."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from keras_mvn.data.columns import describe
from keras_mvn.data.patterns import matching_paths
from keras_mvn.data.table import Block, Table, name_key
from keras_mvn.errors import InputError

logger = logging.getLogger(__name__)

# Opens one source, given column names that help to recognise its header.
Read = Callable[[Path, Sequence[str]], Table]


def read_shards(pattern: str, read: Read) -> Table:
    """The files that match `pattern`, which must all have the same columns."""
    matches = matching_paths(pattern)
    folder = next(filter(Path.is_dir, matches), None)
    if folder and "**" not in pattern:
        raise InputError(f"{pattern} matches the folder {folder}. Narrow it to files, as in 'data/part-*.csv'.")
    paths = [path for path in matches if not path.is_dir()]
    if not paths:
        raise InputError(f"No file matches {pattern}. Check the path.")
    first, *others = shards = _read_all(paths, read)
    for shard in others:
        if _column_keys(shard).keys() != _column_keys(first).keys():
            raise InputError(
                f"{shard.name} has the columns {describe(shard)}, but {first.name} has {describe(first)}. "
                "Give every shard the same columns, or narrow the pattern."
            )
    logger.info("%s: reading %d file%s.", pattern, len(paths), "s" * (len(paths) > 1))
    return _join(pattern, shards)


def read_several(sources: Sequence[Path], read: Read) -> Table:
    """All columns of all `sources`, lined up by name. A column is empty in the rows of a source that lacks it."""
    if not sources:
        raise InputError("The list of sources is empty. Name at least one file.")
    return join_tables(_read_all(sources, read))


def join_tables(tables: list[Table]) -> Table:
    """The first table's columns keep their positions, and those that only later tables have follow."""
    if len(tables) == 1:
        return tables[0]
    return replace(_join(" + ".join(table.name for table in tables), tables), parts=tables)


def _read_all(sources: Sequence[Path], read: Read) -> list[Table]:
    first = read(sources[0], ())
    return [first, *(read(source, first.header if first.has_header else ()) for source in sources[1:])]


def _column_keys(table: Table) -> dict[tuple[str, int], int]:
    """Each column's position, under its name and the number of earlier columns that share that name."""
    keys, seen = {}, Counter[str]()
    for position, name in enumerate(map(name_key, table.header)):
        keys[name, seen[name]] = position
        seen[name] += 1
    return keys


def _join(name: str, tables: list[Table]) -> Table:
    parts = [(table, _column_keys(table)) for table in tables]
    header = {key: "" for _, positions in parts for key in positions}
    for table, positions in reversed(parts):
        header |= {key: table.header[position] for key, position in positions.items()}

    def blocks() -> Iterator[Block]:
        for table, positions in parts:
            for block in table.blocks():
                empty = [None] * len(block.row_numbers)
                columns = [block.columns[positions[key]] if key in positions else empty for key in header]
                yield Block(block.row_numbers, columns, block.shard or table.name)

    types = []
    for key in header:
        kinds = [table.types[found[key]] if table.types else "string" for table, found in parts if key in found]
        types.append(kinds[0] if len(set(map(str, kinds))) == 1 else "string")
    class_names = [table.class_names for table in tables if table.class_names] or [{}]
    if any(names != class_names[0] for names in class_names):
        raise InputError(f"The files of {name} number their classes differently. Save the classes' names instead.")
    return replace(
        tables[0],
        name=name,
        header=list(header.values()),
        blocks=blocks,
        types=types,
        sources=[source for table in tables for source in table.sources],
        class_names=class_names[0],
    )
