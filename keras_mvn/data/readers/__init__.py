"""One reader for each file format, and the choice between them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from keras_mvn.data.options import ReadOptions
from keras_mvn.data.patterns import is_pattern
from keras_mvn.data.readers.delimited import read_delimited
from keras_mvn.data.readers.excel import read_excel
from keras_mvn.data.readers.fasttext import LABEL, read_fasttext
from keras_mvn.data.readers.folder import read_folder
from keras_mvn.data.readers.frame import is_frame, read_frame
from keras_mvn.data.readers.json_records import JSON_START, read_json
from keras_mvn.data.readers.parquet import read_parquet
from keras_mvn.data.readers.shards import read_shards
from keras_mvn.data.readers.tfds import is_tfds, read_tfds
from keras_mvn.data.source import SAMPLE_BYTES, Source
from keras_mvn.data.table import Table, name_key
from keras_mvn.errors import InputError

WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_table(
    source: Any, options: ReadOptions | None = None, *, remembered_text_columns: Sequence[str] = ()
) -> Table:
    """Opens a file, a folder, a pattern of shards, `tfds:NAME[:SPLIT]`, or standard input for "-".

    A file's content decides its format, more than its name does.
    """
    options = options or ReadOptions()
    if is_frame(source):
        return read_frame(source)
    if is_tfds(source):
        return read_tfds(str(source))
    if str(source) != "-" and Path(source).is_dir():
        return read_folder(Path(source), options)

    def read_file(path: str | Path, known_names: Sequence[str] = ()) -> Table:
        # Column names that the user or a model expects help to recognise the header.
        names = (*options.text_columns, options.label_column, *remembered_text_columns, *known_names)
        expected = {name_key(name) for name in names if name and not name.isdecimal()}
        return _read(Source(path, options.encoding), options, expected)

    table = read_shards(str(source), read_file) if is_pattern(source) else read_file(source)
    table.sources = [Path(source) if str(source) == "-" else Path(source).expanduser().absolute()]
    return table


def _read(source: Source, options: ReadOptions, expected: set[str]) -> Table:
    with source.binary() as file:
        magic = file.read(5)
    if magic.startswith(WORKBOOK_MAGIC):
        return read_excel(source, options, expected)
    if magic == b"PAR1\x15" or source.suffix == ".parquet":
        return read_parquet(source)
    with source.text() as file:
        start = file.read(SAMPLE_BYTES).lstrip()
    if not start:
        raise InputError(f"{source.name} is empty.")
    if "\0" in start[:20] or source.suffix == ".xlsx":
        raise InputError(f"{source.name} is damaged or in an unknown format. Save it as CSV in UTF-8.")
    if options.separator is None:
        if source.suffix in (".json", ".jsonl", ".ndjson") or JSON_START.match(start):
            return read_json(source)
        if LABEL.search("\n".join(start.split("\n", 5)[:5])) and (
            LABEL.match(start) or source.suffix not in (".csv", ".tsv")
        ):
            return read_fasttext(source)
    return read_delimited(source, options, expected)
