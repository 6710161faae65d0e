"""CSV in any common dialect, and plain files with one text a line."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate, product
from typing import Any

from keras_mvn.data import limits
from keras_mvn.data.columns import mostly, repeats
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
PUNCTUATION = re.compile(rf"{NO_SEPARATOR} | \W?\d{{1,3}}{NO_SEPARATOR}\d{{3}}\b.")
QUOTE_ADVICE = 'Correct that row (inside quotes, write " as ""), or pass --quote none if quotes are part of the texts.'

Dialect = dict[str, Any]  # Arguments for `csv.reader`.


def read_delimited(source: Source, options: ReadOptions, expected: set[str]) -> Table:
    """`expected` are column names that mark the header."""
    # The limit is global to the process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_TEXT_CHARACTERS))
    with source.text(newline="") as file:
        sample = "".join(file.readlines(SAMPLE_CHARACTERS)).replace("\0", "")  # CleverCSV refuses NUL padding.
    hint = re.match(r'"?sep=(.)"?[,;]*[\r\n]', sample)  # Excel's own way to state the separator.
    plain = source.suffix not in (".csv", ".tsv")
    sample = sample[hint.end() if hint else 0 :]
    by_suffix = "\t" if source.suffix == ".tsv" and mostly("\t" in line for line in sample.splitlines()) else None
    stated = NO_SEPARATOR if options.separator == "none" else options.separator or (hint and hint[1]) or by_suffix
    dialect = _find_dialect(sample, stated, options.quote, expected, plain)

    def grid() -> Iterator[list[str]]:
        with source.text(newline="") as file:
            rows = _strict_rows(file, dialect, source.name, check_merging=not options.quote)
            if hint:
                next(rows)
                yield []
            yield from rows

    may_spill = dialect["delimiter"] in ",;" and not options.quote
    return table_from_grid(source.name, grid, options.header, expected, plain=plain, may_spill=may_spill)


def _find_dialect(sample: str, stated: str | None, quote: str | None, expected: set[str], plain: bool) -> Dialect:
    """Goes by what the user stated, then by known column names, then by CleverCSV.

    `plain` says that the file's name does not promise a table.
    """
    if stated == NO_SEPARATOR:
        return _with_quoting(sample, stated, "", quote or "none")
    top = [line for line in re.split(r"[\r\n]+", sample) if line.strip()][:MAX_TITLE_ROWS] or [""]
    for line, separator in product(top, stated or SEPARATORS):
        cells = [cell.strip("\"' ") for cell in line.split(separator)]
        if len(cells) > 1 and names_in(cells, expected) > 1:
            dialect = _with_quoting(sample, separator, line, quote)
            # A sentence can list such names too, but the lines after it do not split as it does.
            widths = [len(cells)] if plain else range(2, len(cells) + 1)
            fits = mostly(len(row) in widths for row in _sample_rows(sample.partition(line)[2], dialect))
            if stated or fits or (line == top[0] and not (plain and dialect["skipinitialspace"])):
                return dialect
    if stated:
        return _with_quoting(sample, stated, top[0], quote)
    named = names_in([top[0].strip('"')], expected)  # One column, under its name.
    marks = [mark for mark in SEPARATORS if mark in sample]
    if any(mostly(mark in line for line in top) for mark in SEPARATORS[1:]) and not re.search(r",\S", sample):
        marks = [mark for mark in marks if mark != ","]  # These commas are punctuation.
    if marks and not named and (separator := _detect(sample, marks).get("delimiter", "")):
        dialect = _with_quoting(sample, separator, top[0], quote)
        if _has_columns(sample, dialect, plain):
            return dialect
    return _with_quoting(sample, NO_SEPARATOR, "", quote or ("none" if plain and not named else None))


def _detect(sample: str, separators: list[str]) -> Dialect:
    import clevercsv  # It takes a tenth of a second to load, so files with known column names do without it.

    lines = sample[: 4 * SAMPLE_CHARACTERS].splitlines(keepends=True)
    # A sample that ends inside a quoted cell would speak against the true dialect.
    quotes = accumulate(line.count('"') for line in lines)
    end = max((count for count, seen in enumerate(quotes, 1) if seen % 2 == 0), default=0)
    whole = lines[:end] if end > len(lines) / 2 else lines
    found = clevercsv.Detector().detect("".join(whole), delimiters=separators)
    return found.to_dict() if found else {}


def _with_quoting(sample: str, separator: str, first_line: str, quote: str | None) -> Dialect:
    """The dialect with the stated quote, or else with the first way of quoting under which the sample is sound."""
    spaced = separator != "\t" and 0 < first_line.count(separator) == first_line.count(f"{separator} ")
    standard = {"delimiter": separator, "skipinitialspace": spaced, "quotechar": "'" if quote == "'" else '"'}
    unquoted = {**standard, "quoting": csv.QUOTE_NONE}
    if quote == "none":
        return unquoted
    dialects = [standard, {**standard, "escapechar": "\\"}]
    opens_cell = not quote and separator != NO_SEPARATOR and re.search(rf"(^|[\r\n{re.escape(separator)}])'", sample)
    if opens_cell and _detect(sample, [separator]).get("quotechar") == "'":
        dialects.insert(0, {**standard, "quotechar": "'"})
    for dialect in dialects:
        try:
            list(_strict_rows(io.StringIO(sample, newline=""), dialect, "", check_merging=not quote))
        except InputError as error:
            if len(sample) < SAMPLE_CHARACTERS / 2 or "end of data" not in str(error.__cause__):
                continue  # A sample may well end inside a cell; a whole file may not.
        return dialect
    # Files with other separators are often written with no quoting at all. With these two, reading reports the row.
    return standard if quote or separator in ",;" else unquoted


def _has_columns(sample: str, dialect: Dialect, plain: bool) -> bool:
    """False when the separators are only the punctuation of texts, one a line."""
    rows = _sample_rows(sample, {**dialect, "skipinitialspace": False})
    split = [row for row in rows if len(row) > 1]
    if len(split) <= len(rows) / 2 or dialect["delimiter"] == "\t":
        return len(split) > len(rows) / 2
    if plain and max(Counter(map(len, split)).values()) < 0.9 * len(split):
        return False
    # A label may have a space after its separator too, but it recurs. In plain text, so does "Hi," or ", thanks".
    labelled = any(repeats([row[edge] for row in split]) for edge in (0, -1))
    punctuated = mostly(PUNCTUATION.search(NO_SEPARATOR.join(row)) for row in split)
    return not punctuated or (labelled and not (plain and dialect["delimiter"] == ","))


def _sample_rows(sample: str, dialect: Dialect) -> list[list[str]]:
    return [row for row in csv.reader(io.StringIO(sample, newline=""), **dialect) if "".join(row).strip()]


def _strict_rows(lines: Iterable[str], dialect: Dialect, name: str, check_merging: bool) -> Iterator[list[str]]:
    """Refuses an unclosed quote, and two stray quotes that would make one cell of the rows between them."""
    reader, number = csv.reader(lines, strict=True, **dialect), 0
    try:
        for number, row in enumerate(reader, 1):
            if check_merging and reader.line_num > number:
                if _holds_rows(row, dialect["delimiter"]):
                    raise InputError(
                        f"A quote in row {number} of {name} closes only on line {reader.line_num}, which would merge "
                        "rows. Pass --quote none if quotes are part of the texts, or --quote '\"' if that is meant."
                    )
                check_merging = False  # This file does quote its line breaks.
            yield row
    except csv.Error as error:
        too_long = f"a cell of over {limits.MAX_TEXT_CHARACTERS:,} characters or " * ("limit" in str(error))
        raise InputError(
            f"Row {number + 1} of {name} has {too_long}a quote that does not close with its cell. {QUOTE_ADVICE}"
        ) from error


def _holds_rows(row: list[str], separator: str) -> bool:
    """Whether each line of a row that spans several would be a whole row by itself."""
    mark = "\t" if separator == "\t" else re.escape(separator) + r"(?=\S)"
    counts = [len(re.findall(mark, line)) for line in re.split(r"[\r\n]+", separator.join(row))]
    # Two lines with a comma in each are too likely by chance.
    return mostly((count == len(row) - 1 for count in counts), 0.9) and sum(counts) > (2 if separator == "," else 1)
