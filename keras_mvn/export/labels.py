"""The label list that an export answers with, and keeps beside its graph."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from keras_mvn.errors import InputError

LABELS_FILE = Path("assets.extra/labels.json")


def label_names(labels: Iterable[Any]) -> list[str]:
    """Numbers and booleans become strings, written as Python prints them."""
    if isinstance(labels, str | bytes | set | frozenset | dict) or not isinstance(labels, Iterable):
        raise InputError(f"`labels` must be a list in the order of the model's outputs, got {type(labels).__name__}.")
    names = [label.decode() if isinstance(label, bytes) else str(label) for label in labels]
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise InputError(f"`labels` has {repeated!r} more than once. Give each output a name of its own.")
    return names


def check_label_count(num_classes: int, names: list[str]) -> None:
    if num_classes != len(names):
        raise InputError(f"The model has {num_classes} outputs, but `labels` has {len(names)} names.")


def write_labels(export: Path, names: list[str]) -> None:
    (export / LABELS_FILE).parent.mkdir(exist_ok=True)
    (export / LABELS_FILE).write_text(json.dumps(names, ensure_ascii=False, indent=0) + "\n", encoding="utf-8")


def read_labels(export: Path) -> list[str] | None:
    """`None` if the export has no readable list."""
    try:
        return label_names(json.loads((export / LABELS_FILE).read_bytes()))
    except OSError, ValueError:
        return None
