"""fastText's format: a text a line, with words such as `__label__spam` for its labels."""

import re
from collections.abc import Iterator

from keras_mvn.data.source import Source
from keras_mvn.data.table import NumberedRow, Table, in_blocks

LABEL = re.compile(r"(?<!\S)__label__(\S+)")


def read_fasttext(source: Source) -> Table:
    def rows() -> Iterator[NumberedRow]:
        with source.text() as file:
            for number, line in enumerate(file, 1):
                if line.strip():
                    parts = LABEL.split(line)
                    labels = list(dict.fromkeys(parts[1::2]))
                    yield number, ("".join(parts[::2]).strip(), labels if len(labels) > 1 else "".join(labels))

    return Table(source.name, ["text", "label"], lambda: in_blocks(rows()))
