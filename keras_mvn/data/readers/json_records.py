"""JSON Lines, and JSON that holds a list of records or an object of columns."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from keras_mvn.data.source import Source
from keras_mvn.data.table import NumberedRow, Table, in_blocks
from keras_mvn.errors import InputError

JSON_START = re.compile(r'(\[\s*)?\{\s*"|\[\s*"[^\n]*"\s*[,\]]')
SURROGATE = re.compile("[\ud800-\udfff]")
ARROW_TYPES = {bool: "bool", int: "int64"}

Records = Iterator[tuple[int, Any]]


class TypedFloat(float):
    """A number that prints as it was typed: 1.10 stays 1.10."""

    def __init__(self, typed: str) -> None:
        self.typed = typed

    def __str__(self) -> str:
        return self.typed


decode = json.JSONDecoder(parse_float=TypedFloat, strict=False).decode


def read_json(source: Source) -> Table:
    records: Callable[[], Records] = partial(_lines, source)
    if not _is_json_lines(source):
        records = partial(enumerate, _document(source), 1)

    # Any record can bring a new key or type, and an output's columns must be known from its first row.
    kinds: dict[str, set[type]] = defaultdict(set)
    for number, record in records():
        for key, value in _as_object(record, number, source).items():
            kind = type(value)
            kinds[key].add(str if kind is int and value.bit_length() > 63 else kind)
    if not kinds:
        raise InputError(f"{source.name} has no records.")
    names = list(kinds)

    def rows() -> Iterator[NumberedRow]:
        for number, record in records():
            cells = map(_as_object(record, number, source).get, names)
            # Texts cut in the middle of an emoji leave half of it, which nothing downstream can encode.
            yield number, [SURROGATE.sub("\ufffd", c) if type(c) is str and not c.isascii() else c for c in cells]

    return Table(source.name, names, lambda: in_blocks(rows()), types=[_arrow_type(kinds[name]) for name in names])


def _is_json_lines(source: Source) -> bool:
    if source.suffix in (".jsonl", ".ndjson"):
        with source.text() as file:
            return not re.match(r"\s*(\[|\{\s*\n)", file.read(1000))
    with source.text() as file:
        lines = filter(None, map(str.strip, file))
        first, second = next(lines), next(lines, "")
    return first.startswith("{") and first.endswith("}") and bool(second)


def _lines(source: Source) -> Records:
    with source.text() as file:
        for number, line in enumerate(file, 1):
            if not line.isspace():
                yield number, _parse(line.lstrip("\ufeff"), source, number)


def _document(source: Source) -> list[Any]:
    source.check_loadable(source.size)
    with source.text() as file:
        document = _parse(file.read(), source, None)
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    values = list(document.values())
    wrapped = [value for value in values if isinstance(value, list) and value and isinstance(value[0], dict)]
    if len(wrapped) > 1:
        raise InputError(f"{source.name} holds several lists of records. Save each in a file of its own.")
    if wrapped:
        return wrapped[0]
    # The rest are the layouts of pandas and of Hugging Face datasets.
    if document.keys() - {"index"} == {"columns", "data"}:
        return [dict(zip(document["columns"], row, strict=False)) for row in document["data"]]
    if values and all(isinstance(value, dict) for value in values):
        if all(map(str.isdecimal, document)):
            return values
        index = dict.fromkeys(key for value in values for key in value)
        return [{name: column.get(key) for name, column in document.items()} for key in index]
    if values and all(isinstance(value, list) for value in values):
        if len(set(map(len, values))) > 1:
            raise InputError(f"The lists in {source.name} differ in length. Save one object for each text.")
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    return [document]


def _parse(text: str, source: Source, line: int | None) -> Any:
    try:
        return decode(text)
    except (ValueError, RecursionError) as error:
        line, cause = line or getattr(error, "lineno", 1), getattr(error, "msg", "too large or too deeply nested")
        raise InputError(f"Line {line} of {source.name} is not valid JSON ({cause}). Correct or remove it.") from error


def _as_object(record: Any, number: int, source: Source) -> dict[str, Any]:
    if isinstance(record, dict):
        return record
    if isinstance(record, str):
        return {"text": record}
    raise InputError(f'Record {number} of {source.name} is not an object. Write it as {{"text": ..., "label": ...}}.')


def _arrow_type(kinds: set[type]) -> str:
    """Columns of mixed or nested values are kept as text."""
    kinds = kinds - {type(None)}
    if kinds & {float, TypedFloat} and kinds <= {int, float, TypedFloat}:
        return "double"
    return ARROW_TYPES.get(kinds.pop(), "string") if len(kinds) == 1 else "string"
