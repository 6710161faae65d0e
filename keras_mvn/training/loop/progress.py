"""A bar on a terminal's standard error, and a forecast of how long a slow run will take."""

import logging
import time

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from keras_mvn.training.loop.state import RunState

logger = logging.getLogger(__name__)

STEPS_TO_TIME = 10
WORTH_A_FORECAST = 120  # Seconds.


class Forecast:
    """Says early how long a long run will take. The first call, which traces the graph, is not timed."""

    def __init__(self, steps_per_epoch: int, most_steps: int) -> None:
        self._steps_per_epoch, self._left = steps_per_epoch, most_steps
        self._started: float | None = None
        self._timed = 0

    def count(self, steps: int) -> None:
        self._left -= steps
        if self._started is None:
            self._started = time.monotonic()
        elif self._timed < STEPS_TO_TIME:
            self._timed += steps
            pace = (time.monotonic() - self._started) / self._timed
            if self._timed >= STEPS_TO_TIME and pace * self._left >= WORTH_A_FORECAST:
                minutes = pace * self._steps_per_epoch / 60, pace * self._left / 60
                logger.info("Expect about %.1f minutes an epoch, and up to %.0f minutes for all epochs.", *minutes)


class ProgressBar(Progress):
    def __init__(self, shown: bool) -> None:
        console = Console(stderr=True)
        columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        hidden = not shown or not console.is_terminal
        super().__init__(*columns, console=console, transient=True, redirect_stdout=False, disable=hidden)
        self._task = self.add_task("Preparing", total=None)

    def show_step(self, state: RunState, steps: int) -> None:
        best = f" (validation accuracy {state.best_scores['val_accuracy']:.1%})" if state.best_scores else ""
        title = f"{'Refitting' if state.refitting else 'Training'}, epoch {state.epoch + 1}{best}"
        # One short of the total, at which the clock would stop.
        self.update(self._task, description=title, completed=min(state.step, steps - 1), total=steps)
