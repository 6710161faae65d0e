"""One sheet of an Excel or OpenDocument workbook."""

import fnmatch
import logging
import re
import zipfile
from typing import Any

from keras_mvn.data import limits
from keras_mvn.data.columns import find_positions
from keras_mvn.data.options import ReadOptions
from keras_mvn.data.readers.grid import names_in, table_from_grid
from keras_mvn.data.source import Source
from keras_mvn.data.table import Table, as_strings
from keras_mvn.errors import InputError

logger = logging.getLogger(__name__)

FILLED_CELL = re.compile(rb'[<:]c r="([A-Z]+)(\d+)"[^>/]*>')


def read_excel(source: Source, options: ReadOptions, expected: set[str]) -> Table:
    """Reads the stated sheet, or the only one that holds a table. `expected` are column names that mark the header."""
    from python_calamine import CalamineError, CalamineWorkbook

    source.check_loadable(source.size)
    try:
        with source.binary() as file:
            if zipfile.is_zipfile(file):
                archive = zipfile.ZipFile(file)
                source.check_loadable(sum(member.file_size for member in archive.infolist()))
                _check_extent(archive, source.name)
            file.seek(0)
            workbook = CalamineWorkbook.from_filelike(file)
        sheet = _choose_sheet(workbook, source.name, options.sheet)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{source.name} is damaged, protected by a password, or not a workbook. Unpack it, or save it again."
        ) from error
    if len(workbook.sheet_names) > 1:
        logger.info("%s: reading sheet %r.", source.name, sheet.name)
    # Excel keeps every number as a float, but shows 7, not 7.0.
    rows = [
        [int(cell) if type(cell) is float and cell.is_integer() else cell for cell in row]
        for row in sheet.to_python(skip_empty_area=False)
    ]
    return table_from_grid(source.name, lambda: iter(rows), options.header, expected)


def _check_extent(archive: zipfile.ZipFile, name: str) -> None:
    """Calamine allocates the whole rectangle around a sheet's cells, so one stray cell can take gigabytes."""
    for member in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
        filled, height, columns = 0, 0, {b"A"}
        with archive.open(member) as sheet:
            for part in iter(lambda: sheet.read(2**22), b""):
                if cells := FILLED_CELL.findall(part):
                    filled, height = filled + len(cells), int(cells[-1][1])
                    columns.update(column for column, _ in cells)
        last = max(columns, key=lambda column: (len(column), column)).decode()
        width = sum(26**place * (ord(letter) - ord("@")) for place, letter in enumerate(reversed(last)))
        if width * height > max(limits.MAX_SPARSE_CELLS, limits.MAX_EXPANSION * filled):
            raise InputError(
                f"A sheet of {name} reaches to column {last} and row {height:,}, but is nearly empty. "
                "Delete the stray cells out there, or save the table as CSV."
            )


def _choose_sheet(workbook: Any, name: str, stated: str | None) -> Any:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    names = workbook.sheet_names
    if stated is not None:
        if not (positions := find_positions(names, stated)):
            raise InputError(f"{name} has no sheet {stated!r}. Give --sheet one of {', '.join(map(repr, names))}.")
        return workbook.get_sheet_by_index(positions[0], load_merged_cells=False)
    sheets = [
        workbook.get_sheet_by_name(sheet.name, load_merged_cells=False)
        for sheet in workbook.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    ]
    sheets = [sheet for sheet in sheets if sheet.end is not None]
    # Notes are no rival to a longer table: they have one column, and no header.
    tables = [s for s in sheets if s.width > 1 or names_in(as_strings(s.to_python(nrows=1)[0]), set())]
    if tables and all(sheet in tables or sheet.height < tables[0].height for sheet in sheets):
        sheets = tables
    if not sheets:
        raise InputError(f"{name} is empty.")
    if len(sheets) > 1:
        raise InputError(f"{name} has several sheets: {', '.join(repr(sheet.name) for sheet in sheets)}. Pass --sheet.")
    return sheets[0]
