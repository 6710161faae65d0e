"""CSV in any common dialect, and plain files with one text a line."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import dropwhile, islice
from typing import Any

from keras_mvn.data import limits
from keras_mvn.data.options import ReadOptions
from keras_mvn.data.readers.grid import MAX_TITLE_ROWS, names_in, table_from_grid
from keras_mvn.data.source import Source
from keras_mvn.data.table import Table
from keras_mvn.errors import InputError

SEPARATORS = ",\t;|"
SAMPLE_CHARACTERS = 2**15
# No text holds this noncharacter, so "splitting" on it leaves one column.
NO_SEPARATOR = "\uffff"
STANDARD_QUOTES: dict[str, Any] = {"quotechar": '"'}
NO_QUOTES: dict[str, Any] = {"quoting": csv.QUOTE_NONE}


def read_delimited(source: Source, options: ReadOptions, expected: set[str]) -> Table:
    # The limit is global to the process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_TEXT_CHARACTERS))
    sample = _sample(source)
    hint = re.match(r'"?sep=(.)"?[,;]*[\r\n]', sample)  # Excel's own way to state the separator.
    listed = source.suffix not in (".csv", ".tsv")
    if options.separator == "none":
        dialect = {"delimiter": NO_SEPARATOR, **NO_QUOTES}
    else:
        stated = options.separator or (hint and hint[1])
        dialect = _find_dialect(sample[hint.end() if hint else 0 :], stated, expected, listed)

    def grid() -> Iterator[list[str]]:
        number = 0
        with source.text(newline="") as file:
            try:
                for number, row in enumerate(csv.reader(file, strict=True, **dialect), 1):
                    yield [] if hint and number == 1 else row
            except csv.Error as error:
                too_long = f"a cell of over {limits.MAX_TEXT_CHARACTERS:,} characters or " * ("limit" in str(error))
                raise InputError(
                    f"Row {number + 1} of {source.name} has {too_long}a quote that does not close with its cell. "
                    'Correct that row; inside quotes, write " as "".'
                ) from error

    return table_from_grid(source.name, grid, options.header, expected, listed)


def _sample(source: Source) -> str:
    """Whole lines from the top and, if those have no quotes to judge by, from where quotes first appear."""
    with source.text(newline="") as file:
        sample = "".join(file.readlines(SAMPLE_CHARACTERS))
        if '"' not in sample:
            sample += "".join(islice(dropwhile(lambda line: '"' not in line, file), 50))
        is_cut = bool(file.read(1))
    sample = sample[: 4 * SAMPLE_CHARACTERS]
    return sample + '"' if is_cut and sample.count('"') % 2 else sample


def _find_dialect(sample: str, stated: str | None, expected: set[str], listed: bool) -> dict[str, Any]:
    import clevercsv

    # A header with known names shows the separator better than the texts' own commas can.
    top = [line for line in sample.splitlines() if line.strip()][:MAX_TITLE_ROWS]
    named = [
        separator
        for separator in SEPARATORS
        if any(names_in([cell.strip("\"' ") for cell in line.split(separator)], expected) > 1 for line in top)
    ]
    certain = stated or (named[0] if named else None)
    found = clevercsv.Detector().detect(sample, delimiters=certain or SEPARATORS)
    separator = certain or (found and found.delimiter) or NO_SEPARATOR
    dialect = {"delimiter": separator, **STANDARD_QUOTES}
    # Apostrophes and backslashes are common in texts, so a file that is valid standard CSV is read as such.
    if found and not _has_standard_quotes(sample, separator):
        if found.quotechar in ("'", '"'):
            dialect |= {"quotechar": found.quotechar, "escapechar": "\\" if found.escapechar == "\\" else None}
        elif separator in "\t|":
            dialect |= NO_QUOTES
    if re.match(rf'[^\r\n]*"{re.escape(separator)} +"', sample):
        dialect["skipinitialspace"] = True
    if certain or _has_columns(sample, dialect, expected):
        return dialect
    quoted = _has_standard_quotes(sample, NO_SEPARATOR) and (not listed or names_in([top[0].strip('"')], expected))
    return {"delimiter": NO_SEPARATOR, **(STANDARD_QUOTES if quoted else NO_QUOTES)}


def _has_standard_quotes(sample: str, separator: str) -> bool:
    if not re.search(rf'(^|[\r\n{re.escape(separator)}])"', sample):
        return False
    try:
        rows = list(csv.reader(io.StringIO(sample, newline=""), delimiter=separator, strict=True))
    except csv.Error:
        return False
    # In files that never quote, two stray quotes can happen to enclose whole rows.
    return separator != "\t" or not any("\t" in cell and "\n" in cell for row in rows for cell in row)


def _has_columns(sample: str, dialect: dict[str, Any], expected: set[str]) -> bool:
    """False when the separators are only the punctuation of texts, one a line."""
    rows = [row for row in csv.reader(io.StringIO(sample, newline=""), **dialect) if "".join(row).strip()]
    split = [row for row in rows if len(row) > 1]
    if not split or (len(rows[0]) == 1 and names_in(rows[0], expected) and not names_in(split[0], expected)):
        return False
    if names_in(split[0], expected) and len(split[0]) == Counter(map(len, split)).most_common(1)[0][0]:
        return True
    # In prose a space follows a comma or semicolon, or digits surround it.
    prose = sum(
        row[1].startswith(" ") or bool(re.fullmatch(r".* \d{1,3},\d{3}\b.*", ",".join(row[:2]))) for row in split
    )
    return len(split) > len(rows) / 2 and (dialect["delimiter"] == "\t" or prose <= len(split) / 2)
