"""JSON Lines, and JSON that holds a list of records or an object of columns."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

from keras_mvn.data.columns import TEXT_NAMES
from keras_mvn.data.source import Source
from keras_mvn.data.table import BLOCK_ROWS, Block, Table
from keras_mvn.errors import InputError

JSON_START = re.compile(r'(\[\s*)?\{\s*"|\[\s*"[^\n]*"\s*[,\]]')
SURROGATE = re.compile("[\ud800-\udfff]")
ARROW_TYPES = {bool: "bool", int: "int64"}
WRAPPERS = ("data", "fields")

BATCH_CHARACTERS = 2**19
MAX_KEYS = 1000

# Consecutive records, and their line numbers or positions.
Batch = tuple[Sequence[int], list[Any]]


class TypedFloat(float):
    """A number that prints as it was typed: 1.10 stays 1.10."""

    def __init__(self, typed: str) -> None:
        self.typed = typed

    def __str__(self) -> str:
        return self.typed


decode = json.JSONDecoder(parse_float=TypedFloat, strict=False).decode


def looks_like_json(start: str) -> bool:
    """Whether a file with this beginning is JSON, and not a text that begins by quoting some."""
    line, line_break, _ = start.partition("\n")
    return bool(JSON_START.match(start)) and (not line_break or line.rstrip().endswith(tuple("[]{},")))


def read_json(source: Source) -> Table:
    """Has a column for each key of any record."""
    batches: Callable[[], Iterator[Batch]] = partial(_lines, source)
    if not _is_json_lines(source):
        batches = partial(_slices, _document(source))

    # Any record can bring a new key or type, and an output's columns must be known from its first row.
    kinds: dict[str, set[type]] = defaultdict(set)
    for numbers, records in batches():
        objects = _as_objects(records, numbers, source)
        for key in dict.fromkeys(chain.from_iterable(objects)):
            cells = [record.get(key) for record in objects]
            kinds[key].update(map(type, cells))
            if int in kinds[key] and any(type(cell) is int and cell.bit_length() > 63 for cell in cells):
                kinds[key].add(str)
            if len(kinds) > MAX_KEYS:
                raise InputError(f"{source.name} has over {MAX_KEYS:,} different keys. Give each record the same ones.")
    if not kinds:
        raise InputError(f"{source.name} has no records.")

    def blocks() -> Iterator[Block]:
        for numbers, records in batches():
            objects = _as_objects(records, numbers, source)
            yield Block(numbers, [_encodable([record.get(key) for record in objects]) for key in kinds])

    return Table(source.name, list(kinds), blocks, types=list(map(_arrow_type, kinds.values())))


def _is_json_lines(source: Source) -> bool:
    if source.suffix in (".jsonl", ".ndjson"):
        with source.text() as file:
            return not re.match(r"\s*(\[|\{\s*\n)", file.read(1000))
    with source.text() as file:
        lines = filter(None, map(str.strip, file))
        first, second = next(lines), next(lines, "")
    return first.startswith("{") and first.endswith("}") and bool(second)


def _lines(source: Source) -> Iterator[Batch]:
    first = 1
    with source.text() as file:
        while lines := file.readlines(BATCH_CHARACTERS):
            filled = {number: line.lstrip("\ufeff") for number, line in enumerate(lines, first) if not line.isspace()}
            first += len(lines)
            try:
                records = decode(f"[{','.join(filled.values())}]")  # Several times faster than a call for each line.
            except ValueError, RecursionError:
                records = []
            if len(records) != len(filled):
                records = [_parse(line, source, number) for number, line in filled.items()]
            if records:
                yield list(filled), records


def _slices(records: list[Any]) -> Iterator[Batch]:
    for start in range(0, len(records), BLOCK_ROWS):
        batch = records[start : start + BLOCK_ROWS]
        yield range(start + 1, start + 1 + len(batch)), batch


def _document(source: Source) -> list[Any]:
    source.check_loadable(source.size)
    with source.text() as file:
        document = _parse(file.read(), source, None)
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if isinstance(document.get("text"), str):
        return [document]
    values = list(document.values())
    by_id = all(isinstance(value, dict) and "text" in value for value in values)
    if by_id or (all(map(str.isdecimal, document)) and all(isinstance(value, dict) for value in values)):
        return values
    wrapped = _lists_of(dict, document)
    if len(wrapped) > 1:
        raise InputError(f"{source.name} holds several lists of records. Save each in a file of its own.")
    if wrapped:
        return wrapped[0]
    # The rest are the layouts of pandas and of Hugging Face datasets.
    if document.keys() - {"index"} == {"columns", "data"}:
        return [dict(zip(document["columns"], row, strict=False)) for row in document["data"]]
    if all(isinstance(value, dict) and all(map(str.isdecimal, value)) for value in values):
        index = dict.fromkeys(key for value in values for key in value)
        return [{name: column.get(key) for name, column in document.items()} for key in index]
    if all(isinstance(value, list) for value in values):
        if len(set(map(len, values))) > 1:
            raise InputError(f"The lists in {source.name} differ in length. Save one object for each text.")
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if len(texts := _lists_of(str, document)) == 1 and not TEXT_NAMES.intersection(document.keys() - {"texts"}):
        return texts[0]
    if texts or any(isinstance(value, dict) for value in values):
        raise InputError(f'Cannot tell where the records of {source.name} are. Save them as [{{"text": ...}}, ...].')
    return [document]


def _lists_of(kind: type, document: dict[str, Any]) -> list[list[Any]]:
    """The lists of objects or of strings that lie under any depth of keys."""
    found = []
    for value in document.values():
        if isinstance(value, dict):
            found += _lists_of(kind, value)
        elif isinstance(value, list) and value and isinstance(value[0], kind):
            found.append(value)
    return found


def _parse(text: str, source: Source, line: int | None) -> Any:
    try:
        return decode(text)
    except (ValueError, RecursionError) as error:
        line, cause = line or getattr(error, "lineno", 1), getattr(error, "msg", "too large or too deeply nested")
        raise InputError(
            f"Line {line} of {source.name} is not valid JSON ({cause}). Correct or remove it, "
            "or pass --separator none for one text a line."
        ) from error


def _as_objects(records: list[Any], numbers: Sequence[int], source: Source) -> list[dict[str, Any]]:
    for number, record in zip(numbers, records, strict=True):
        if type(record) not in (dict, str):
            raise InputError(f'Record {number} of {source.name} is not an object. Write it as {{"text": ...}}.')
    objects: list[Any] = [{"text": record} if type(record) is str else record for record in records]
    # Label Studio and Jira keep a record's own fields one level down.
    for key in WRAPPERS:
        for record in objects:
            if type(record.get(key)) is dict and "text" not in record:
                record |= record[key] | record
    return objects


def _encodable(cells: list[Any]) -> list[Any]:
    """A text cut in the middle of an emoji keeps half of it, which is not valid Unicode."""
    return [SURROGATE.sub("\ufffd", cell) if type(cell) is str and not cell.isascii() else cell for cell in cells]


def _arrow_type(kinds: set[type]) -> str:
    """Columns of mixed or nested values are kept as text."""
    kinds = kinds - {type(None)}
    if kinds & {float, TypedFloat} and kinds <= {int, float, TypedFloat}:
        return "double"
    return ARROW_TYPES.get(kinds.pop(), "string") if len(kinds) == 1 else "string"
