"""Whatever a caller passes as labelled data, as examples."""

from typing import Any

from keras_mvn.data.dataset_examples import DatasetExamples
from keras_mvn.data.examples import Examples
from keras_mvn.data.memory import MemoryExamples
from keras_mvn.data.tf_datasets import is_dataset
from keras_mvn.errors import InputError


def as_examples(texts: Any, labels: Any = None, weights: Any = None, groups: Any = None, dates: Any = None) -> Examples:
    """Examples from texts and labels in memory, or from a `tf.data.Dataset`. Examples are returned as they are."""
    if not (isinstance(texts, Examples) or is_dataset(texts)):
        if labels is None:
            raise InputError("`labels` is missing. Give one for each text, or pass `read_examples(path)` for a file.")
        return MemoryExamples(texts, labels, weights, groups, dates)
    if any(column is not None for column in (labels, weights, groups, dates)):
        raise InputError("Examples and datasets carry their own labels and weights. Pass nothing beside them.")
    return DatasetExamples(texts) if is_dataset(texts) else texts


def as_labelled(data: Any) -> Examples:
    """From a `(texts, labels)` pair, examples or a dataset."""
    return as_examples(*data) if isinstance(data, tuple | list) else as_examples(data)


def as_held_out(data: Any) -> Examples | None:
    return None if data is None else as_labelled(data)
