"""The labels in a cell, in the shapes that people and labelling tools write. A structure is parsed or refused."""

import ast
import json
import re
from collections.abc import Sequence
from typing import Any

from keras_mvn.data.columns import describe, find_positions
from keras_mvn.data.labels import label_key
from keras_mvn.data.options import ReadOptions
from keras_mvn.data.table import Block, Table, as_strings, cell_text
from keras_mvn.errors import InputError

# "[urgent]" and "[a] b" are names. Quotes, commas or colons inside the brackets make a structure.
STRUCTURE = re.compile(
    r"""(array|c)?[\[{(]\s*(['"\[{]|np\.).*  # Quoted or nested items, even if the cell was cut short.
    | \[[-\d\s.,]*\] | \(\d+,[\d\s,]*\) | \{\s*\}
    | [\[{][^\]}]*[,:][^\]}]*[\]}]""",
    re.DOTALL | re.VERBOSE,
)
# What a failed formula or a careless export leaves in a cell.
FAILED = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!)|\[object Object\]")
# The keys under which Label Studio and Jira keep labels, outermost first.
WRAPPERS = ("result", "value", "choices", "name")
FLAGS = {"0": False, "false": False, "1": True, "true": True}
PRODIGY_ANSWERS = {"accept", "reject", "ignore"}

# None where nobody gave a label. An empty tuple says that no label applies.
Labels = tuple[str, ...] | None


class LabelReader:
    """Reads each row's labels from one or several columns of a table.

    Args:
        table: The table.
        positions: Its columns of labels.
        options: Says how a cell's labels are separated, or that they are whole.
        known_keys: The `label_key` of each class of the model that the labels are for.
    """

    def __init__(self, table: Table, positions: Sequence[int], options: ReadOptions, known_keys: set[str]) -> None:
        self.table, self.positions, self.options, self.known_keys = table, positions, options, known_keys
        self._parsed: dict[int, dict[str, Labels]] = {position: {} for position in positions}
        answers = [p for p in find_positions(table.header, "answer") if set(table.sample[p]) <= PRODIGY_ANSWERS]
        self.answer = next((position for position in answers if table.sample[position]), None)
        cells = {label_key(cell) for position in positions for cell in table.sample[position]}
        self._flag_columns = len({table.header[position] for position in positions}) > 1 and cells <= FLAGS.keys()

    def read(self, block: Block) -> list[Labels]:
        """The labels of each row of `block`."""
        columns = [self._column(block, position) for position in self.positions]
        rows = columns[0] if len(columns) == 1 else list(map(_union, zip(*columns, strict=True)))
        if self.answer is None:
            return rows
        # In Prodigy's exports, a row's label is only a proposal until its answer accepts it.
        kept = {"accept", "reject"} if self.answer in self.positions else {"accept"}
        return [row if answer in kept else None for row, answer in zip(rows, block.columns[self.answer], strict=True)]

    def _column(self, block: Block, position: int) -> list[Labels]:
        cells, parsed = as_strings(block.columns[position]), self._parsed[position]
        if len(parsed) > len(cells):
            parsed.clear()  # Cells with an annotator's id or time never recur.
        for cell in dict.fromkeys(cells):
            if cell not in parsed:
                try:
                    parsed[cell] = self._labels(cell, self.table.header[position])
                except (ValueError, SyntaxError, TypeError, RecursionError) as error:
                    raise InputError(
                        f"Row {block.row_numbers[cells.index(cell)]} of {block.shard or self.table.name} has "
                        f"{cell[:60]!r} in column {describe(self.table, [position])}, which is neither a label nor a "
                        "list of labels. Pass --label-column to choose another, or --whole-labels if it is a name."
                    ) from error
        return list(map(parsed.__getitem__, cells))

    def _labels(self, cell: str, column: str) -> Labels:
        if not label_key(cell) or FAILED.fullmatch(cell) or (column, cell) == ("annotations", "[]"):
            return None
        if self._flag_columns:
            return _labels_in({column: cell})
        if self.options.whole_labels:
            labels: Labels = (cell,)
        elif STRUCTURE.fullmatch(cell.strip()):
            labels = _labels_in(_parse(cell.strip()))
        elif self.options.label_separator:
            labels = _labels_in([part.strip() for part in cell.split(self.options.label_separator)])
        else:
            labels = (cell,)
        names = self.table.class_names.get(column)
        # A model that was trained on the numbers is scored on the numbers.
        if labels and names and not (self.known_keys and self.known_keys <= names.keys()):
            labels = tuple(names.get(label, label) for label in labels)
        return None if names and labels == ("-1",) else labels


def _union(cells: Sequence[Labels]) -> Labels:
    return None if all(cell is None for cell in cells) else tuple(label for cell in cells for label in cell or ())


def _parse(cell: str) -> Any:
    """Reads JSON, or what Python and NumPy print."""
    try:
        return json.loads(cell, parse_float=str)
    except ValueError:
        cell = re.sub(r"np\.\w+\(", "(", cell)  # NumPy 2 prints the type of each item of a list.
        # NumPy prints no commas between items, and Python would join its strings into one.
        item = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[\w.-]+"""
        return ast.literal_eval(
            re.sub(rf"({item})(\s+(?=['\"\w-]))?", lambda found: found[1] + "," * bool(found[2]), cell)
        )


def _labels_in(value: Any) -> Labels:
    """Raises ValueError for a shape that is not known to hold labels."""
    if isinstance(value, dict):
        if value and all(label_key(cell_text(flag)) in FLAGS for flag in value.values()):  # As in spaCy's `cats`.
            return tuple(str(name) for name, flag in value.items() if FLAGS[label_key(cell_text(flag))])
        if key := next((key for key in WRAPPERS if key in value and not isinstance(value[key], int | float)), None):
            return _labels_in(value[key])
        if value:
            raise ValueError(value)
        return None
    items = list(value) if isinstance(value, list | tuple | set) else [value]
    if any(isinstance(item, list | tuple | set) for item in items):
        raise ValueError(value)
    if not any(isinstance(item, dict) for item in items):
        return tuple(label for label in map(cell_text, items) if label_key(label))
    if all(isinstance(item, dict) and "result" in item for item in items):
        # Label Studio has an annotation from each annotator. Where they disagree, the text has no label yet.
        verdicts = {frozenset(_labels_in(item) or ()) for item in items if not item.get("was_cancelled")}
        return tuple(sorted(verdicts.pop())) if len(verdicts) == 1 else None
    return _union(list(map(_labels_in, items)))
