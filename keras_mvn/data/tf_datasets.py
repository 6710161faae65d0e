"""The rows of a `tf.data.Dataset`. Whoever has one has loaded TensorFlow; nothing here loads it otherwise."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from keras_mvn.errors import InputError

BATCH_ROWS = 256


def is_dataset(value: Any) -> bool:
    tensorflow = sys.modules.get("tensorflow")
    return tensorflow is not None and isinstance(value, tensorflow.data.Dataset)


def dataset_rows(dataset: Any, *, labelled: bool) -> Iterator[tuple[Any, ...]]:
    """One pass, batched or not, as `(text, label)` or `(text, label, weight)`, or else `(text,)`. Strings are bytes."""
    import tensorflow as tf

    specs = _as_tuple(dataset.element_spec)
    expected = "(text, label) or (text, label, weight)" if labelled else "texts alone"
    if (
        len(specs) not in ((2, 3) if labelled else (1,))
        or not all(isinstance(spec, tf.TensorSpec) for spec in specs)
        or specs[0].dtype != tf.string
    ):
        raise InputError(
            f"The dataset must hold {expected}, with texts as strings, got {dataset.element_spec}. Use its `map`."
        )
    if _is_endless(dataset):
        raise InputError("The dataset is infinite. Leave out `repeat`, or end it with `take`.")
    if all(spec.shape.rank == 0 for spec in specs):
        dataset = dataset.batch(BATCH_ROWS)  # Fetching rows one by one is many times slower.
    for element in dataset.as_numpy_iterator():
        columns = [np.asarray(part, object) for part in _as_tuple(element)]
        rows = len(columns[0]) if columns[0].ndim else 1
        if any(column.size != rows for column in columns):
            shapes = ", ".join(str(column.shape) for column in columns)
            raise InputError(f"The dataset must hold {expected}, one value of each a row, got the shapes {shapes}.")
        yield from zip(*(column.ravel().tolist() for column in columns), strict=True)


def _as_tuple(element: Any) -> tuple[Any, ...]:
    return element if isinstance(element, tuple) else (element,)


def _is_endless(dataset: Any) -> bool:
    import tensorflow as tf

    # A step such as `filter` hides the size of what came before it, so look further up, unless the step can end it.
    while dataset.cardinality() == tf.data.UNKNOWN_CARDINALITY:
        inputs = dataset._inputs()
        if len(inputs) != 1 or "Take" in type(dataset).__name__:
            return False
        dataset = inputs[0]
    return bool(dataset.cardinality() == tf.data.INFINITE_CARDINALITY)
