"""Tables out: CSV, TSV, JSON Lines, Excel and Parquet."""

import datetime
import gzip
import io
import json
import logging
import math
import re
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from keras_mvn.data.atomic import atomic_path, full_disk_reported
from keras_mvn.data.columns import NUMBER
from keras_mvn.data.table import Block, Table, as_strings, cell_text
from keras_mvn.errors import InputError

logger = logging.getLogger(__name__)

FORMULA_STARTS = frozenset("=+-@\t\r")
# Inside a text, lists ("- milk") and smileys (";-)") are common, so a sign counts only before a word, number or call.
INNER_FORMULA = re.compile(r"""[;\r\n](?="*(?:=|[-+@](?:[-+@]*[\w(]|[^;\r\n]{0,255}?(?:\w\(|\|))))""")
EXCEL_ROWS, EXCEL_COLUMNS, EXCEL_CELL_CHARACTERS, EXCEL_DIGITS = 1_048_576, 16_384, 32_767, 15


def write_table(table: Table, output: Path | None) -> int:
    """Writes in the format of the suffix, atomically, or CSV to standard output. Returns the number of rows."""
    rows = 0

    def counted() -> Iterator[Block]:
        nonlocal rows
        for block in table.blocks():
            rows += len(block.row_numbers)
            yield block

    if output is None:
        with full_disk_reported("standard output"):
            sys.stdout.flush()
            for text in _delimited(",", replace(table, blocks=counted)):
                if hasattr(sys.stdout, "buffer"):  # UTF-8 whatever the locale; a notebook's output takes only text.
                    sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
                else:
                    sys.stdout.write(text)
            sys.stdout.flush()
    else:
        write = writer_for(output)
        with atomic_path(output) as path:
            write(replace(table, blocks=counted), path)
    return rows


def writer_for(output: Path) -> Callable[[Table, Path], None]:
    """The function that writes the format of `output`'s suffix. Refuses a suffix that names none."""
    name = Path(output).name.lower()
    if name.endswith(".xlsx"):
        return _write_excel
    if name.endswith(".parquet"):
        return _write_parquet
    csv, tsv = partial(_delimited, ","), partial(_delimited, "\t")
    formats: dict[str, Any] = {
        "": csv,
        ".csv": csv,
        ".txt": csv,
        ".tsv": tsv,
        ".jsonl": _json_lines,
        ".ndjson": _json_lines,
    }
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix not in formats:
        raise InputError(
            f"Cannot write {output}: end its name in .csv, .tsv, .jsonl (or those with .gz), .xlsx or .parquet."
        )
    return partial(_write_text, formats[suffix])


def _write_text(render: Callable[[Table], Iterator[str]], table: Table, path: Path) -> None:
    with path.open("wb") as file:
        # The gzip header would otherwise record the temporary name; the fastest level keeps up with the model.
        packed = gzip.GzipFile("", "wb", 1, file, mtime=0) if path.suffix.lower() == ".gz" else file
        with packed:
            for text in render(table):
                packed.write(text.encode(errors="backslashreplace"))


def _delimited(separator: str, table: Table) -> Iterator[str]:
    marked = 0
    # Where Excel splits at semicolons it sees no quotes in a comma-separated row, so a cell may start inside a text.
    inner_starts = ";\r\n" if separator == "," else ""

    def escaped(column: Sequence[Any]) -> list[str]:
        nonlocal marked
        if set(map(type, column)) <= {int, float}:
            return ["" if cell == "nan" else cell for cell in map(str, column)]
        cells = as_strings(column)
        whole = "\0" + "\0".join(cells)  # Searching the whole column first spares most of them the work for each cell.
        if re.search(r"\x00[-=+@\t\r]", whole):
            for position in [position for position, cell in enumerate(cells) if cell[:1] in FORMULA_STARTS]:
                if len(cells[position]) > 1 and not NUMBER.fullmatch(cells[position]):
                    cells[position] = "'" + cells[position]
                    marked += 1
        if any(start in whole for start in inner_starts) and INNER_FORMULA.search(whole):
            before, cells = cells, [INNER_FORMULA.sub(r"\g<0>'", cell) for cell in cells]
            marked += sum(map(str.__ne__, before, cells, strict=True))
        if not any(mark in whole for mark in (separator, '"', "\n", "\r")):
            return cells
        # csv.writer is several times slower.
        return [
            '"' + cell.replace('"', '""') + '"'
            if separator in cell or '"' in cell or "\n" in cell or "\r" in cell
            else cell
            for cell in cells
        ]

    yield separator.join(escaped(table.header)) + "\n"
    for block in table.blocks():
        yield "\n".join(map(separator.join, zip(*map(escaped, block.columns), strict=True))) + "\n"
    if marked:
        logger.info("Put ' into %d cell(s) that a spreadsheet would run as formulas; other formats are exact.", marked)


def _json_lines(table: Table) -> Iterator[str]:
    encode = json.JSONEncoder(ensure_ascii=False, default=cell_text).encode

    def value(cell: Any) -> str:
        if type(cell) is str:
            return json.encoder.encode_basestring(cell)
        if isinstance(cell, float):
            return str(cell) if math.isfinite(cell) else "null"
        if isinstance(cell, list | tuple):
            return f"[{', '.join(map(value, cell))}]"
        if isinstance(cell, dict):
            return "{" + ", ".join(f"{encode(str(key))}: {value(item)}" for key, item in cell.items()) + "}"
        return encode(cell)

    keys = [f"{encode(name)}: " for name in table.names]
    for block in table.blocks():
        pairs = [[key + value(cell) for cell in column] for key, column in zip(keys, block.columns, strict=True)]
        yield "".join("{" + ", ".join(row) + "}\n" for row in zip(*pairs, strict=True))


def _write_parquet(table: Table, path: Path) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    def array(cells: Sequence[Any], kind: Any) -> Any:
        if kind == pa.string():
            cells = [cell if cell is None or type(cell) is str else cell_text(cell) for cell in cells]
        return pa.array(cells, kind)

    schema = pa.schema(zip(table.names, table.types or ["string"] * len(table.names), strict=True))
    with path.open("wb") as file, parquet.ParquetWriter(file, schema) as writer:
        for block in table.blocks():
            writer.write_batch(
                pa.record_batch(list(map(array, block.columns, schema.types, strict=True)), schema=schema)
            )


def _write_excel(table: Table, path: Path) -> None:
    import xlsxwriter

    if len(table.header) > EXCEL_COLUMNS:
        raise InputError(f"Excel holds at most {EXCEL_COLUMNS:,} columns. Write CSV or Parquet instead.")
    packed = io.BytesIO()  # XlsxWriter leaves its archive open when the disk is full, which prints a traceback later.
    with full_disk_reported(tempfile.gettempdir()), tempfile.TemporaryDirectory() as scratch:
        settings = {"constant_memory": True, "default_date_format": "yyyy-mm-dd hh:mm:ss", "tmpdir": scratch}
        try:
            with xlsxwriter.Workbook(packed, settings) as book:
                _fill_sheet(book, table)
        except xlsxwriter.exceptions.FileCreateError as error:
            (cause,) = error.args
            traceback.clear_frames(cause.__traceback__)  # This closes the archive while its buffer is still open.
            raise cause from None
    path.write_bytes(packed.getbuffer())


def _fill_sheet(book: Any, table: Table) -> None:
    sheet, written = book.add_worksheet(), 1
    day = book.add_format({"num_format": "yyyy-mm-dd"})
    for column, name in enumerate(table.header):
        sheet.write_string(0, column, name)
    for block in table.blocks():
        if written + len(block.row_numbers) > EXCEL_ROWS:
            raise InputError(f"Excel holds at most {EXCEL_ROWS:,} rows. Write CSV or Parquet instead.")
        for number, *cells in zip(block.row_numbers, *block.columns, strict=True):
            for column, cell in enumerate(cells):
                if isinstance(cell, int | float) and abs(cell) < 10**EXCEL_DIGITS:
                    sheet.write(written, column, cell)
                elif isinstance(cell, datetime.date) and not getattr(cell, "tzinfo", None):
                    sheet.write_datetime(written, column, cell, day if type(cell) is datetime.date else None)
                elif len(text := cell_text(cell)) > EXCEL_CELL_CHARACTERS:
                    raise InputError(
                        f"Row {number} of {block.shard or table.name} has a cell of over "
                        f"{EXCEL_CELL_CHARACTERS:,} characters, too long for Excel. Write CSV instead."
                    )
                elif text:
                    sheet.write_string(written, column, text)
            written += 1
    for name, choices in table.choices.items():
        # Excel takes only 255 characters of choices directly, so they go on a hidden sheet.
        lists, column = book.add_worksheet(), table.header.index(name)
        lists.hide()
        for row, choice in enumerate(choices):
            lists.write_string(row, 0, choice)
        rule = {"validate": "list", "source": f"={lists.name}!$A$1:$A${len(choices)}", "error_type": "warning"}
        sheet.data_validation(1, column, max(written - 1, 1), column, rule)
