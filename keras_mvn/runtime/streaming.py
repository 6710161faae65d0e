"""Predicting for any number of texts in bounded memory, with progress, and warnings at the end."""

import logging
import time
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from keras_mvn.runtime.decisions import UNKNOWN_FROM
from keras_mvn.runtime.predictor import Effort, Prediction, Predictor

logger = logging.getLogger(__name__)

TEXTS_AT_ONCE = 65_536
PROBABILITIES_AT_ONCE = 16_000_000
# An encoder takes some seconds for this many, so progress can be shown between parts.
SLOW_TEXTS_AT_ONCE = 1024
# Seconds before the first line of progress, and between the later ones.
FIRST_PROGRESS, PROGRESS_INTERVAL = 3.0, 15.0
# A few in a hundred of the usual texts are unknown. This many, and this fraction, mean that the texts have changed.
MANY_UNKNOWN_TEXTS, MANY_UNKNOWN_SHARE = 5, 0.1


class PredictionStream:
    """One job's predictions. As a context manager, it warns at the end of cut and of unknown texts.

    Args:
        predictor: The model.
        effort: Which texts reach the encoder stage.
    """

    def __init__(self, predictor: Predictor, effort: Effort | None) -> None:
        self._predictor, self._effort = predictor, predictor.resolve(effort)
        self._done = self._cut = self._passed_on = self._unknown = 0
        self._started = time.monotonic()
        self._next_progress = self._started + FIRST_PROGRESS
        self._suggest_fast = self._effort != "fast"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if self._cut and error_type is None:
            limits = self._predictor.limits
            logger.warning("%d texts were cut at %s. Train with a higher limit to read more.", self._cut, limits)
        if self._unknown >= max(MANY_UNKNOWN_TEXTS, MANY_UNKNOWN_SHARE * self._done) and error_type is None:
            logger.warning(
                "%s of these %s texts (%.0f%%) are unlike the training texts. The model may be out of date, or made "
                "for other data. Label some of them and train again; --reject-unknown leaves them unanswered.",
                *(f"{self._unknown:,}", f"{self._done:,}", 100 * self._unknown / self._done),
            )

    def parts(self, texts: Sequence[str]) -> Iterator[tuple[Sequence[str], Prediction]]:
        """Yields consecutive parts of `texts` with their predictions: at least one part, which may be empty."""
        start = 0
        while True:
            part = texts[start : start + self._part_size()]
            prediction = self._predictor.predict(part, self._effort)
            start += len(part)
            self._done += len(part)
            self._cut += int(np.count_nonzero(prediction.cut))
            self._passed_on += int(np.count_nonzero(prediction.passed_on))
            unknown_rows = (prediction.unknown >= UNKNOWN_FROM).nonzero()[0].tolist()
            self._unknown += sum(1 for row in unknown_rows if part[row].strip())
            if time.monotonic() > self._next_progress:
                self._show_progress()
            yield part, prediction
            if start >= len(texts):
                return

    def _part_size(self) -> int:
        most = min(TEXTS_AT_ONCE, PROBABILITIES_AT_ONCE // len(self._predictor.labels))
        if self._effort == "fast":
            return most
        return min(most, SLOW_TEXTS_AT_ONCE * (self._done + 1) // (self._passed_on + 1))

    def _show_progress(self) -> None:
        now = time.monotonic()
        line = f"Predicted {self._done:,} texts so far, {self._done / (now - self._started):,.0f} a second."
        if self._suggest_fast:
            line += (
                f" The encoder read {self._passed_on / max(self._done, 1):.0%} of them. "
                "--effort fast leaves it out, which is many times quicker and less accurate."
            )
        logger.info("%s", line)
        self._next_progress, self._suggest_fast = now + PROGRESS_INTERVAL, False
