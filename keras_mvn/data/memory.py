"""Texts and labels that are already in memory: lists, arrays and data frames."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np

from keras_mvn.data.columns import choose_text_columns, describe, joined_texts, names_of
from keras_mvn.data.examples import Chunk, Examples, object_column
from keras_mvn.data.labels import check_class_count, check_not_flags
from keras_mvn.data.readers.frame import is_frame, read_frame
from keras_mvn.data.splits import Split, split_by_date, split_by_group
from keras_mvn.data.table import BLOCK_ROWS, Table, as_strings, in_blocks
from keras_mvn.data.tf_datasets import dataset_rows, is_dataset
from keras_mvn.errors import InputError

logger = logging.getLogger(__name__)

LABEL_SET = list | tuple | Set | np.ndarray


class MemoryExamples(Examples):
    """Every row as given, blank texts included. `classes` is sorted and keeps the labels' type."""

    def __init__(
        self,
        texts: Any,
        labels: Any,
        weights: Any = None,
        groups: Any = None,
        dates: Any = None,
        *,
        remembered_text_columns: Sequence[str] = (),
    ) -> None:
        if is_frame(texts):
            labels = list(labels) if isinstance(labels, Iterator) else labels
            texts, self.text_columns = _frame_texts(texts, remembered_text_columns, labels)
        self.texts = as_texts(texts)
        if not self.texts:
            raise InputError("`texts` is empty. Give at least one labelled text.")
        labels = _column(labels, "labels", len(self.texts))
        if any(issubclass(kind, LABEL_SET) for kind in set(map(type, labels))):
            self.classes, self.labels = _encode_label_sets(labels)
        else:
            self.classes, self.labels = encode_labels(labels)
        self.multi_label = self.labels.dtype == object
        self.split = _split(groups, dates, len(self))
        self.weights = np.ones(len(self), np.float32) if weights is None else checked_weights(weights, len(self))

    def __len__(self) -> int:
        return len(self.texts)

    def chunks(self) -> Iterator[Chunk]:
        for start in range(0, len(self), BLOCK_ROWS):
            rows = slice(start, start + BLOCK_ROWS)
            yield Chunk(self.texts[rows], self.labels[rows], self.weights[rows])


def as_texts(texts: Any, remembered_text_columns: Sequence[str] = ()) -> list[str]:
    """A list of strings, returned as it is when it already is one. Missing values become "".

    A data frame's text columns are chosen as a file's are, starting with the `remembered_text_columns` of a model.
    """
    if type(texts) is not list:
        if is_dataset(texts):
            return [text for part in text_parts(texts) for text in part]
        if is_frame(texts):
            return _frame_texts(texts, remembered_text_columns)[0]
        texts = _column(texts, "texts")
    if set(map(type, texts)) <= {str}:
        return texts
    return [as_text(value, position) for position, value in enumerate(texts)]


def _frame_texts(frame: Any, remembered: Sequence[str], labels: Any = None) -> tuple[list[str], tuple[str, ...]]:
    """The texts, and the names of their columns. A column that holds `labels` is never among them."""
    table = read_frame(frame)
    taken = [] if labels is None else _columns_holding(table, labels)
    positions = choose_text_columns(table, (), None, remembered, taken)
    if len(table.header) > 1:
        logger.info("%s: text from column %s.", table.name, describe(table, positions))
    texts = [text for block in table.blocks() for text in joined_texts(table, block, positions)]
    return texts, names_of(table, positions)


def _columns_holding(table: Table, labels: Any) -> list[int]:
    """The columns that have the name of `labels`, or their values."""
    name = getattr(labels, "name", None)
    first = next(table.blocks(), None)
    values = as_strings(_column(labels, "labels")[:BLOCK_ROWS])
    return [
        position
        for position, column in enumerate(first.columns if first else ())
        if as_strings(column) == values or (len(table.header) > 1 and table.header[position] == name)
    ]


def text_parts(texts: Any, remembered_text_columns: Sequence[str] = ()) -> Iterator[list[str]]:
    """Like `as_texts`, in at least one part: a `tf.data.Dataset` streams, and anything else comes whole."""
    if not is_dataset(texts):
        yield as_texts(texts, remembered_text_columns)
        return
    rows = enumerate(dataset_rows(texts, labelled=False))
    blocks = in_blocks((position, [as_text(text, position)]) for position, (text,) in rows)
    parts = (list(block.columns[0]) for block in blocks)
    yield next(parts, [])
    yield from parts


def _column(values: Any, name: str, length: int | None = None) -> list[Any]:
    if isinstance(values, str | bytes):
        raise InputError(f"`{name}` must be a list, got a single string. Wrap it in a list.")
    if isinstance(values, Mapping | Set) or not isinstance(values, Iterable):
        raise InputError(f"`{name}` must be a list, an array or a data-frame column, got {type(values).__name__}.")
    if hasattr(values, "__array__"):
        array = np.asarray(values)
        if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
            raise InputError(f"`{name}` must be one column, with one value a row, got shape {array.shape}.")
        column = array.ravel().tolist()
    else:
        column = list(values)
    if length is not None and len(column) != length:
        raise InputError(f"Got {length} texts but {len(column)} {name}. Give one for each text.")
    return column


def as_text(value: Any, position: int, name: str = "texts") -> str:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise InputError(f"`{name}[{position}]` is bytes that are not UTF-8. Decode it first.") from None
    import pandas as pd

    if not pd.api.types.is_scalar(value):
        raise InputError(f"`{name}[{position}]` must be a string, got {type(value).__name__}.")
    return "" if pd.isna(value) else str(value)  # pandas reads a text such as 404 as a number.


def encode_labels(labels: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    import pandas as pd

    if any(issubclass(kind, LABEL_SET | Mapping) for kind in set(map(type, labels))):
        raise InputError("`labels` must hold a plain label, or a list of plain labels, for each text.")
    codes, distinct = pd.factorize(np.array(labels, object))
    missing = np.isin(codes, [-1, *(code for code, label in enumerate(distinct) if not str(label).strip())])
    if missing.any():
        raise InputError(
            f"`labels` has {missing.sum()} missing, the first at position {missing.argmax()}. Drop or label those rows."
        )
    if len({isinstance(label, str) for label in distinct}) > 1:
        raise InputError("`labels` mixes strings with other values. Convert them to one type.")
    classes, order = np.unique(np.array(distinct.tolist()), return_inverse=True)
    if classes.dtype.kind == "f" and not (np.isfinite(classes) & (classes == classes.round())).all():
        raise InputError("`labels` holds continuous scores, not classes. Group them into classes, or pass strings.")
    check_class_count(classes, "`labels`")
    return classes, order[codes].astype(np.int32)


def _encode_label_sets(rows: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Positions come as tuples, unless every row turns out to have one label."""
    sets = [list(row) if isinstance(row, LABEL_SET) else [row] for row in rows]
    if not any(sets):
        raise InputError("`labels` holds only empty lists. Give some texts a label.")
    classes, positions = encode_labels([label for labels in sets for label in labels])
    if all(len(labels) == 1 for labels in sets):
        return classes, positions
    check_not_flags(sets, "`labels`")
    ends = np.cumsum(list(map(len, sets)))[:-1]
    return classes, object_column([tuple(set(part.tolist())) for part in np.split(positions, ends)])


def _split(groups: Any, dates: Any, length: int) -> Split | None:
    if groups is not None and dates is not None:
        raise InputError("A split follows either `groups` or `dates`. Give one of them.")
    if groups is not None:
        return split_by_group(as_texts(_column(groups, "groups", length)))
    return None if dates is None else split_by_date(as_texts(_column(dates, "dates", length)), "`dates`")


def checked_weights(weights: Any, length: int) -> np.ndarray:
    column = _column(weights, "weights", length)
    try:
        array = np.array(column, np.float32).reshape(length)
    except TypeError, ValueError:
        raise InputError("`weights` must be numbers, one for each text.") from None
    wrong = ~np.isfinite(array) | (array < 0)
    if wrong.any():
        raise InputError(
            f"`weights` must be finite and not negative, got {array[wrong][0]} at position {wrong.argmax()}."
        )
    if not array.any():
        raise InputError("`weights` are all zero. Give some texts a positive weight.")
    return array
