"""The sheets that `suggest` writes for people to label, and how they rejoin the other labelled files."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from keras_mvn.data.columns import choose_text_columns, find_positions, joined_texts
from keras_mvn.data.table import Block, Table, name_key

LABEL, SUGGESTED, PICKED_AS = SHEET_COLUMNS = ("label", "suggested", "picked_as")
RANDOM, UNCERTAIN = "random", "uncertain"  # What `PICKED_AS` holds.
RENAMED = "old_"  # Put before the name of an input's column that a sheet needs for itself.


def is_sheet(table: Table) -> bool:
    """Whether `suggest` wrote the table."""
    return all(find_positions(table.header, name) for name in (LABEL, PICKED_AS))


def sheet_header(names: Sequence[str]) -> list[str]:
    """An input's column names, moved out of the way where need be, and then a sheet's own."""
    taken, header = set(map(name_key, (*names, *SHEET_COLUMNS))), []
    for name in names:
        if name_key(name) in map(name_key, SHEET_COLUMNS):
            while name_key(name) in taken:
                name = RENAMED + name
            taken.add(name_key(name))
        header.append(name)
    return [*header, *SHEET_COLUMNS]


def own_columns(table: Table) -> list[int]:
    """The positions of a sheet's columns that are neither text nor label. Other tables have none."""
    keys = [name_key(name).removeprefix(name_key(RENAMED) + " ") for name in table.header] if is_sheet(table) else []
    own = [position for position, key in enumerate(keys) if key in map(name_key, SHEET_COLUMNS)]
    return [position for position in own if name_key(table.header[position]) != LABEL]


def renamed_like(sheet: Table, text_names: Sequence[str], label_names: Sequence[str], stated: Sequence[str]) -> Table:
    """The sheet with its text and its labels under the names that another file has for them.

    Args:
        sheet: A sheet, whose text columns are called whatever its input called them.
        text_names: The other file's text columns.
        label_names: The other file's label columns. The sheet's columns of that name are dropped.
        stated: What --text-column names, which may apply to the other file alone.
    """
    stated = stated if all(find_positions(sheet.header, name) for name in stated) else ()
    texts = choose_text_columns(sheet, stated, LABEL, text_names, own_columns(sheet))
    label = find_positions(sheet.header, LABEL)[0]
    replaced = set(map(name_key, (*text_names, *label_names, LABEL)))
    kept = [position for position, name in enumerate(sheet.header) if name_key(name) not in replaced]

    def blocks() -> Iterator[Block]:
        for block in sheet.blocks():
            others = (block.columns[position] for position in kept)
            yield replace(block, columns=[joined_texts(sheet, block, texts), block.columns[label], *others])

    header = [text_names[0], label_names[0], *(sheet.header[position] for position in kept)]
    return replace(sheet, header=header, blocks=blocks, types=None)
