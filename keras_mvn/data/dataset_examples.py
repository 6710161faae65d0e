"""Labelled examples from a `tf.data.Dataset`."""

import json
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from keras_mvn.data.atomic import full_disk_reported
from keras_mvn.data.examples import Chunk, Examples
from keras_mvn.data.labels import check_class_count
from keras_mvn.data.memory import as_text, checked_weights, encode_labels
from keras_mvn.data.table import in_blocks
from keras_mvn.data.tf_datasets import dataset_rows
from keras_mvn.errors import InputError


class DatasetExamples(Examples):
    """A dataset may reshuffle or outgrow memory, so it is read once, and its texts are kept in a temporary file."""

    def __init__(self, dataset: Any) -> None:
        labels: list[Any] = []
        distinct: dict[Any, Any] = {}
        weights: list[Any] = []
        with full_disk_reported(tempfile.gettempdir()), tempfile.NamedTemporaryFile("w", delete=False) as file:
            self._path = Path(file.name)
            weakref.finalize(self, self._path.unlink, missing_ok=True)
            for position, (text, label, *weight) in enumerate(dataset_rows(dataset, labelled=True)):
                if label not in distinct:
                    distinct[label] = _checked_label(label, position)
                    check_class_count(distinct, "The dataset")
                file.write(json.dumps(as_text(text, position)) + "\n")
                labels.append(distinct[label])
                weights += weight
        if not labels:
            raise InputError("The dataset is empty. Give at least one labelled text.")
        self.classes, self._labels = encode_labels(labels)
        self._weights = checked_weights(weights, len(labels)) if weights else np.ones(len(labels), np.float32)

    def __len__(self) -> int:
        return len(self._labels)

    def chunks(self) -> Iterator[Chunk]:
        with self._path.open() as file:
            for block in in_blocks((position, [json.loads(line)]) for position, line in enumerate(file)):
                rows = list(block.row_numbers)
                yield Chunk(block.columns[0], self._labels[rows], self._weights[rows])


def _checked_label(label: Any, position: int) -> Any:
    if label == -1:
        raise InputError(
            f"Row {position} of the dataset has the label -1, which marks it as unlabelled. "
            "Filter such rows out or, if -1 is a class, give the labels as strings."
        )
    return as_text(label, position, "labels") if isinstance(label, bytes) else label
