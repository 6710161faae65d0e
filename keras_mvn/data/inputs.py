"""Whatever a caller passes as labelled data, as examples."""

from collections.abc import Sequence
from typing import Any

from keras_mvn.data.dataset_examples import DatasetExamples
from keras_mvn.data.examples import Examples
from keras_mvn.data.file_examples import read_examples
from keras_mvn.data.memory import MemoryExamples
from keras_mvn.data.readers.frame import is_frame
from keras_mvn.data.tf_datasets import is_dataset
from keras_mvn.errors import InputError


def as_examples(
    texts: Any,
    labels: Any = None,
    weights: Any = None,
    groups: Any = None,
    dates: Any = None,
    *,
    remembered_text_columns: Sequence[str] = (),
) -> Examples:
    """Examples from texts and labels in memory, a data frame or a `tf.data.Dataset`. Examples are returned as they are.

    Args:
        texts: The texts, or a source that carries its own labels. A data frame's columns are chosen as a file's are.
        labels: A label, or a list of labels, for each text.
        weights: How much each text counts in training.
        groups: A value for each text; texts that have the same one are held out together.
        dates: A date for each text; the latest are held out.
        remembered_text_columns: The columns that a model was trained on, to look for in a data frame.
    """
    carries_labels = isinstance(texts, Examples) or is_dataset(texts)
    if labels is not None and not carries_labels:
        return MemoryExamples(texts, labels, weights, groups, dates, remembered_text_columns=remembered_text_columns)
    alone = all(column is None for column in (labels, weights, groups, dates))
    if is_frame(texts) and alone:
        return read_examples(texts, remembered_text_columns=remembered_text_columns)
    if not carries_labels:
        raise InputError("`labels` is missing. Give one for each text, or pass `read_examples(path)` for a file.")
    if not alone:
        raise InputError("Examples and datasets carry their own labels and weights. Pass nothing beside them.")
    return DatasetExamples(texts) if is_dataset(texts) else texts


def as_labelled(data: Any, remembered_text_columns: Sequence[str] = ()) -> Examples:
    """Like `as_examples`, for one argument: a `(texts, labels)` pair, examples, a data frame or a dataset."""
    parts = data if isinstance(data, tuple | list) else [data]
    return as_examples(*parts, remembered_text_columns=remembered_text_columns)


def as_held_out(data: Any, remembered_text_columns: Sequence[str] = ()) -> Examples | None:
    """Like `as_labelled`, for data that may be None."""
    return None if data is None else as_labelled(data, remembered_text_columns)
