"""Logs for TensorBoard. They hold label names, but no texts."""

import io
from pathlib import Path

import numpy as np
import tensorflow as tf

from keras_mvn.errors import InputError, import_extra

MOST_CLASSES_DRAWN = 30
LONGEST_LABEL = 24


class Board:
    """Writes one run's `train`, `validation` and `refit` folders."""

    def __init__(self, folder: Path) -> None:
        import_extra("tensorboard", "tensorboard", "Logging to a folder")
        self._figure = import_extra("matplotlib.figure", "tensorboard", "Logging to a folder").Figure
        self._folder = folder
        self._writers: dict[str, tf.summary.SummaryWriter] = {}
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot write logs in {folder}: {error.strerror}. Choose another place.") from error

    def _writer(self, name: str) -> tf.summary.SummaryWriter:
        if name not in self._writers:
            self._writers[name] = tf.summary.create_file_writer(str(self._folder / name))
        return self._writers[name]

    def log_epoch(self, epoch: int, logs: dict[str, float], refitting: bool) -> None:
        for name, value in logs.items():
            folder = "validation" if name.startswith("val_") else "refit" if refitting else "train"
            with self._writer(folder).as_default(epoch):
                tf.summary.scalar(name.removeprefix("val_"), value)
        for writer in self._writers.values():
            writer.flush()

    def log_confusions(self, epoch: int, truth: np.ndarray, predicted: np.ndarray, classes: np.ndarray) -> None:
        """Draws the confusion matrix of the validation rows: of many classes, those with the most errors."""
        errors = np.bincount(
            np.concatenate([part[truth != predicted] for part in (truth, predicted)]), minlength=len(classes)
        )
        drawn = np.sort(np.argsort(-errors, kind="stable")[:MOST_CLASSES_DRAWN])
        counts = (truth[:, None] == drawn).T.astype(int) @ (predicted[:, None] == drawn)
        names = [str(label)[:LONGEST_LABEL] for label in classes[drawn]]

        figure = self._figure(figsize=(3 + 0.3 * len(drawn),) * 2, layout="constrained")
        axes = figure.subplots()
        axes.imshow(np.sqrt(counts), cmap="Blues", vmax=1.6 * np.sqrt(counts.max(initial=1)))
        axes.set_xticks(range(len(drawn)), names, rotation=90, parse_math=False)
        axes.set_yticks(range(len(drawn)), names, parse_math=False)
        axes.set(xlabel="predicted", ylabel="label")
        for row, column in zip(*counts.nonzero(), strict=True):
            axes.text(column, row, counts[row, column], ha="center", va="center", size=7)
        png = io.BytesIO()
        figure.savefig(png, format="png")
        with self._writer("validation").as_default(epoch):
            tf.summary.image("confusion_matrix", tf.io.decode_png(png.getvalue())[None])
        self._writer("validation").flush()
