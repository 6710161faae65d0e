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
from keras_mvn.data.readers.json_records import looks_like_json, read_json
from keras_mvn.data.readers.parquet import read_parquet
from keras_mvn.data.readers.shards import read_several, read_shards
from keras_mvn.data.readers.tfds import is_tfds, read_tfds
from keras_mvn.data.source import SAMPLE_BYTES, Source
from keras_mvn.data.table import Table, name_key
from keras_mvn.errors import InputError

WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_table(
    source: Any, options: ReadOptions | None = None, *, remembered_text_columns: Sequence[str] = ()
) -> Table:
    """Opens a source of rows. A file's content decides its format, more than its name does.

    Args:
        source: A file, a folder, a pattern of shards, `tfds:NAME[:SPLIT]`, "-" for standard input, a data frame, or a
            list of those to join by column name.
        options: Whatever the files leave ambiguous.
        remembered_text_columns: The columns that a model was trained on, which help to recognise the header.
    """
    options = options or ReadOptions()
    labels = [options.label_column] if isinstance(options.label_column, str) else options.label_column or ()
    stated = (*options.text_columns, *labels, options.group_column, options.date_column, *remembered_text_columns)

    def read(source: Any, known_names: Sequence[str] = ()) -> Table:
        if isinstance(source, list | tuple):
            return read_several(source, read)
        if is_frame(source):
            return read_frame(source)
        if is_tfds(source):
            return read_tfds(str(source))
        if is_pattern(source):
            return read_shards(str(source), read)
        if str(source) != "-" and Path(source).is_dir():
            table = read_folder(Path(source), options)
        else:
            expected = {name_key(name) for name in ("text", *stated, *known_names) if name and not name.isdecimal()}
            table = _read(Source(source, options.encoding), options, expected)
        table.sources = [Path("/dev/stdin" if str(source) == "-" else source).absolute()]
        return table

    return read(source)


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
        if source.suffix in (".json", ".jsonl", ".ndjson") or looks_like_json(start):
            return read_json(source)
        if LABEL.search("\n".join(start.split("\n", 5)[:5])) and (
            LABEL.match(start) or source.suffix not in (".csv", ".tsv")
        ):
            return read_fasttext(source)
    return read_delimited(source, options, expected)
