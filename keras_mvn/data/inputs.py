"""Whatever a caller passes as labelled data, as examples."""

from typing import Any

from keras_mvn.data.dataset_examples import DatasetExamples
from keras_mvn.data.examples import Examples
from keras_mvn.data.memory import MemoryExamples
from keras_mvn.data.tf_datasets import is_dataset
from keras_mvn.errors import InputError


def as_examples(texts: Any, labels: Any = None, weights: Any = None) -> Examples:
    """Examples from texts and labels in memory, or from a `tf.data.Dataset`. Examples are returned as they are."""
    if not (isinstance(texts, Examples) or is_dataset(texts)):
        if labels is None:
            raise InputError("`labels` is missing. Give one for each text, or pass `read_examples(path)` for a file.")
        return MemoryExamples(texts, labels, weights)
    if labels is not None or weights is not None:
        raise InputError("Examples and datasets carry their own labels and weights. Pass nothing beside them.")
    return DatasetExamples(texts) if is_dataset(texts) else texts
