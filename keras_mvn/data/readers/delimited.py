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
# A comma or semicolon inside a sentence has a space after it, or groups the digits of a number.
PROSE = re.compile(rf"{NO_SEPARATOR} | \W?\d{{1,3}}{NO_SEPARATOR}\d{{3}}\b.")
SHORT_VALUE = re.compile(r" ?\w[\w /&.-]{0,39}")
STANDARD_QUOTES: dict[str, Any] = {"quotechar": '"'}
BACKSLASH_QUOTES: dict[str, Any] = {"quotechar": '"', "escapechar": "\\"}
SINGLE_QUOTES: dict[str, Any] = {"quotechar": "'"}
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
    return sample[: 4 * SAMPLE_CHARACTERS].replace("\0", "")  # Fixed-width exports pad with NUL; CleverCSV refuses it.


def _find_dialect(sample: str, stated: str | None, expected: set[str], listed: bool) -> dict[str, Any]:
    import clevercsv

    # Texts are full of punctuation. Known column names and closing quotes show better which mark separates cells.
    top = [line for line in sample.splitlines() if line.strip()][:MAX_TITLE_ROWS]
    headers = [
        (separator, line)
        for line in top
        for separator in stated or SEPARATORS
        if names_in([cell.strip("\"' ") for cell in line.split(separator)], expected) > 1
    ]
    certain, header = headers[0] if headers else (stated, "")
    certain = certain or _separator_beside_labels(sample)
    possible = certain or [s for s in SEPARATORS if _is_quoted(sample, s, STANDARD_QUOTES)] or SEPARATORS
    found = clevercsv.Detector().detect(sample, delimiters=possible)
    separator = (found and found.delimiter) or possible[0]

    quotings = [STANDARD_QUOTES, BACKSLASH_QUOTES]
    if (found and found.quotechar == "'") or _encloses_texts(sample, separator):
        quotings.insert(0, SINGLE_QUOTES)
    elif "''" in sample:
        quotings.append(SINGLE_QUOTES)
    # Tab-separated files are often written with no quoting at all. Elsewhere, a stray quote is reported.
    otherwise = NO_QUOTES if separator in "\t|" else STANDARD_QUOTES
    dialect = {"delimiter": separator, **next((q for q in quotings if _is_quoted(sample, separator, q)), otherwise)}
    if f"{separator} " in header or (top and f'"{separator} "' in top[0].replace('""', "")):
        dialect["skipinitialspace"] = True
    if certain or _has_columns(sample, dialect, expected, listed):
        return dialect
    quoted = _is_quoted(sample, NO_SEPARATOR, STANDARD_QUOTES) and (
        not listed or names_in([top[0].strip('"')], expected)
    )
    return {"delimiter": NO_SEPARATOR, **(STANDARD_QUOTES if quoted else NO_QUOTES)}


def _separator_beside_labels(sample: str) -> str | None:
    """A mark that sets a short, recurring value off from the start or end of nearly every line.

    A comma does that to greetings too, so it is left to the other signs.
    """
    lines = [line for line in re.split(r"[\r\n]+", sample) if line.strip()]
    if sum("\t" in line for line in lines) > len(lines) / 2:
        return None
    for separator in ";|":
        split = [line.split(separator) for line in lines if separator in line]
        for edge in (0, -1):
            labels = [cells[edge] for cells in split if SHORT_VALUE.fullmatch(cells[edge])]
            recurring = len(set(labels)) <= len(labels) / 2
            if len(labels) > 0.9 * len(lines) and (recurring or _encloses_texts(sample, separator)):
                return separator
    return None


def _encloses_texts(sample: str, separator: str) -> bool:
    """Whether a line is a short value and a text in single quotes, which it needs because it holds the separator."""
    mark, short = re.escape(separator), SHORT_VALUE.pattern
    text = rf"'[^\r\n]*{mark}[^\r\n]*'"
    return bool(re.search(rf"(?<![^\r\n])({short}{mark}{text}|{text}{mark}{short})(?![^\r\n])", sample))


def _is_quoted(sample: str, separator: str, quoting: dict[str, Any]) -> bool:
    """Whether the sample has quoted cells, and all of them are well formed."""
    if not re.search(rf"(^|[\r\n{re.escape(separator)}]){quoting['quotechar']}", sample):
        return False
    try:
        list(_parse(sample, delimiter=separator, strict=True, **quoting))
    except csv.Error as error:
        if "end of data" not in str(error):  # The sample may stop inside a cell.
            return False
    # In a file that never quotes, stray quotes can happen to enclose whole rows.
    lines = [row for row in _parse(sample, delimiter=separator, **NO_QUOTES) if len(row) > 1]
    rows = [row for row in _parse(sample, delimiter=separator, **quoting) if len(row) > 1]
    every_line_is_a_row = len(lines) >= 0.9 * sample.count("\n") and len(set(map(len, lines))) == 1
    return not (separator == "\t" and every_line_is_a_row and len(rows) < len(lines))


def _has_columns(sample: str, dialect: dict[str, Any], expected: set[str], listed: bool) -> bool:
    """False when the separators are only the punctuation of texts, one a line."""
    rows = [row for row in _parse(sample, **dialect) if "".join(row).strip()]
    if len(sample) >= SAMPLE_CHARACTERS and len(rows) > 1:
        rows.pop()  # It may be cut.
    split = [row for row in rows if len(row) > 1]
    if not split or (len(rows[0]) == 1 and names_in(rows[0], expected) and not names_in(split[0], expected)):
        return False
    width, regular = Counter(map(len, split)).most_common(1)[0]
    if names_in(split[0], expected) and len(split[0]) == width:
        return True
    if dialect["delimiter"] == "\t":
        return len(split) > len(rows) / 2
    prose = sum(bool(PROSE.search(NO_SEPARATOR.join(row))) for row in split)
    return len(split) > len(rows) / 2 and prose <= len(split) / 2 and (not listed or regular >= 0.9 * len(split))


def _parse(sample: str, **dialect: Any) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(sample, newline=""), **dialect)
