"""A folder for each class, with a file for each text."""

from collections.abc import Iterator
from pathlib import Path

from keras_mvn.data import limits
from keras_mvn.data.options import ReadOptions
from keras_mvn.data.patterns import files_in
from keras_mvn.data.source import Source
from keras_mvn.data.table import NumberedRow, Table, in_blocks
from keras_mvn.errors import InputError

TABLE_SUFFIXES = {".csv", ".tsv", ".jsonl", ".xlsx", ".parquet"}


def read_folder(folder: Path, options: ReadOptions) -> Table:
    """Files directly in `folder` have no label, which is enough for prediction."""
    files = files_in(folder)
    if not files:
        raise InputError(f"{folder} has no files. Give it a folder for each class, with a file for each text.")
    for file in files:
        if TABLE_SUFFIXES.intersection(file.suffixes):
            raise InputError(
                f"{folder} holds tables, not a file for each text. "
                f"Name one, such as {folder / file}, or several with a quoted pattern."
            )
        if len(file.parts) > 2 and file.parts[0].lower() == "train":
            raise InputError(f"{folder} holds splits, not classes. Name one, such as {folder / file.parts[0]}.")
    # Kept, so that each file's encoding is found and reported once.
    sources = [Source(folder / file, options.encoding) for file in files]

    def rows() -> Iterator[NumberedRow]:
        for number, (file, source) in enumerate(zip(files, sources, strict=True), 1):
            with source.text() as opened:
                text = opened.read(limits.MAX_TEXT_CHARACTERS + 2).removesuffix("\n")
            yield number, (file.as_posix(), text, file.parts[0] if len(file.parts) > 1 else "")

    return Table(str(folder), ["file", "text", "label"], lambda: in_blocks(rows()))
