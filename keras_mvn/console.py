"""How the command line speaks: results on standard output, and only our own messages on standard error."""

import importlib
import logging
import os
import sys
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table
from rich.text import Text

from keras_mvn.workflows.search.folder import BASE_TRIAL, SearchFolder

if TYPE_CHECKING:
    from keras_mvn.evaluation import Evaluation


def show_messages() -> None:
    logger = logging.getLogger("keras_mvn")
    logger.handlers = [logging.StreamHandler(sys.stderr)]
    logger.setLevel(logging.INFO)
    logger.propagate = False


def load_tensorflow_quietly() -> None:
    """Some of TensorFlow's start-up lines come before it reads its log level, straight to the file descriptor."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    original = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), 2)
        tensorflow = importlib.import_module("tensorflow")
        importlib.import_module("tensorflow_text")
        tensorflow.config.list_physical_devices()
        tensorflow.get_logger().setLevel(logging.ERROR)
    finally:
        os.dup2(original, 2)
        os.close(original)


def print_search(folder: SearchFolder) -> None:
    best, *others = folder.results()
    print(f"The best of {len(others) + 1} trials is:\n  {best}")
    for name, value in best.changes.items():
        print(f"    {name} = {value}")
    if best.number != BASE_TRIAL:
        print(f"It beat:\n  {folder.result(BASE_TRIAL)}")
    print(f"Saved {folder.model}, with its settings in {folder.settings} and all trials in {folder.table}.")


def print_evaluation(evaluation: "Evaluation") -> None:
    table = Table("label", box=None, pad_edge=False)
    table.columns[0].overflow = "fold"
    for name in ("rows", "precision", "recall", "F1"):
        table.add_column(name, justify="right")
    for scores in evaluation.classes:
        label = str(scores.label)
        shares = (f"{share:.1%}" for share in (scores.precision, scores.recall, scores.f1))
        table.add_row(Text(label if label.isprintable() else repr(label)), str(scores.rows), *shares)
    Console(highlight=False).print(table)
    print(f"\nAccuracy {evaluation.accuracy:.1%}, macro F1 {evaluation.macro_f1:.1%}, on {evaluation.rows:,} rows.")
