"""Logs for TensorBoard. They hold label names, but no texts."""

import io
import itertools
import re
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_mvn.errors import InputError, import_extra

MOST_CLASSES_DRAWN = 30
LONGEST_LABEL = 24


def check_log_folder(folder: Path) -> None:
    import_extra("tensorboard", "tensorboard", "Logging to a folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write logs in {folder}: {error.strerror}. Choose another place.") from error


class Board:
    """Writes `train`, `validation` and `refit` in the next free `run-N`, so that runs never draw over each other."""

    def __init__(self, folder: Path) -> None:
        check_log_folder(folder)
        self._folder = folder
        self._writers: dict[str, tf.summary.SummaryWriter] = {}

    @cached_property
    def _run(self) -> Path:
        numbers = itertools.count(1)
        while True:
            run = self._folder / f"run-{next(numbers)}"
            try:
                run.mkdir()
            except FileExistsError:
                continue
            return run

    def _writer(self, name: str) -> tf.summary.SummaryWriter:
        if name not in self._writers:
            self._writers[name] = tf.summary.create_file_writer(str(self._run / name))
        return self._writers[name]

    def log_epoch(self, epoch: int, logs: dict[str, float], refitting: bool) -> None:
        for name, value in logs.items():
            folder = "validation" if name.startswith("val_") else "refit" if refitting else "train"
            with self._writer(folder).as_default(epoch):
                tf.summary.scalar(name.removeprefix("val_"), value)
        for writer in self._writers.values():
            writer.flush()

    def log_confusions(self, epoch: int, truth: np.ndarray, predicted: np.ndarray, classes: np.ndarray) -> None:
        """Logs the confusion matrix as a picture and as a table: of many classes, those with the most errors."""
        errors = np.bincount(
            np.concatenate([part[truth != predicted] for part in (truth, predicted)]), minlength=len(classes)
        )
        drawn = np.sort(np.argsort(-errors, kind="stable")[:MOST_CLASSES_DRAWN])
        counts = (truth[:, None] == drawn).T.astype(int) @ (predicted[:, None] == drawn)
        names = [" ".join(str(label).split()) for label in classes[drawn]]
        with self._writer("validation").as_default(epoch):
            tf.summary.image("confusion_matrix", tf.io.decode_png(_picture(counts, names))[None])
            tf.summary.text("confusion_table", _table(counts, names))
        self._writer("validation").flush()


def log_trial(folder: Path, settings: dict[str, Any], scores: dict[str, float]) -> None:
    """Adds a row to the HParams page. It has a folder of its own, or every curve would become a column there."""
    from tensorboard.plugins.hparams import api

    writer = tf.summary.create_file_writer(str(folder / "scores"))
    with writer.as_default(0):
        known = {name: value for name, value in settings.items() if value is not None}
        api.hparams(known, trial_id=f"{folder.parent.name}/{folder.name}")
        for name, value in scores.items():
            tf.summary.scalar(name, value)
    writer.close()


def _picture(counts: np.ndarray, names: list[str]) -> bytes:
    from matplotlib.figure import Figure

    ticks = [_drawable(name, number) for number, name in enumerate(names, 1)]
    figure = Figure(figsize=(4 + 0.3 * len(names),) * 2, layout="constrained")
    axes = figure.subplots()
    axes.imshow(np.sqrt(counts), cmap="Blues", vmin=0, vmax=1.6 * np.sqrt(counts.max(initial=1)))
    axes.set_xticks(range(len(names)), ticks, rotation=90, parse_math=False)
    axes.set_yticks(range(len(names)), ticks, parse_math=False)
    axes.set(xlabel="predicted", ylabel="label")
    for row, column in zip(*counts.nonzero(), strict=True):
        axes.text(column, row, counts[row, column], ha="center", va="center", size=7)
    png = io.BytesIO()
    figure.savefig(png, format="png")
    return png.getvalue()


def _drawable(name: str, number: int) -> str:
    """The name, or its number in the table if the font lacks some of its characters."""
    from matplotlib import font_manager

    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    if not all(font.get_char_index(ord(character)) for character in name):
        return f"#{number}"
    return name if len(name) <= LONGEST_LABEL else f"{name[: LONGEST_LABEL - 1]}…"


def _table(counts: np.ndarray, names: list[str]) -> str:
    """Markdown, which the browser can show in any script."""
    numbers = [f"&#35;{number}" for number in range(1, len(names) + 1)]
    escaped = (re.sub(r"[^\w ]|_", lambda match: f"&#{ord(match[0])};", name) for name in names)
    rows = [[f"{number} {name}", *map(str, row)] for number, name, row in zip(numbers, escaped, counts, strict=True)]
    lines = [["label, and predicted", *numbers], ["---"] * (len(names) + 1), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
