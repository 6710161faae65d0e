"""fastText's format: a text a line, with words such as `__label__spam` for its labels."""

import re
from collections.abc import Iterator

from keras_mvn.data.source import Source
from keras_mvn.data.table import NumberedRow, Table, in_blocks

LABEL = re.compile(r"(?<!\S)__label__(\S+)")


def read_fasttext(source: Source) -> Table:
    """Gives the columns `text` and `label`. A line with several labels has a list."""

    def rows() -> Iterator[NumberedRow]:
        with source.text() as file:
            for number, line in enumerate(file, 1):
                if line.strip():
                    # Many files have commas between the labels, or between the labels and the text.
                    parts = LABEL.split(line.replace(",__label__", " __label__"))
                    labels = list(dict.fromkeys(label.rstrip(",;") for label in parts[1::2]))
                    text = "".join(parts[::2]).strip()
                    yield (
                        number,
                        (text.removeprefix(", ") if labels else text, labels if len(labels) > 1 else "".join(labels)),
                    )

    return Table(source.name, ["text", "label"], lambda: in_blocks(rows()))
