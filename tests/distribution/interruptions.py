"""Signals a training run at an exact point. As a script, `EPOCH ARGUMENT...` kills the command in that epoch."""

import signal
import sys
from contextlib import contextmanager
from unittest.mock import patch


@contextmanager
def signalled(number, when):
    """Raises the signal once, before the first steps at which `when(state)` holds."""
    from keras_mvn.training.loop.progress import ProgressBar

    pending = [number]

    def show_step(bar, state, steps):
        if pending and when(state):
            signal.raise_signal(pending.pop())

    with patch.object(ProgressBar, "show_step", show_step):
        yield


def in_epoch(epoch, refitting=False):
    """Holds in the middle of that epoch, counted from 1."""
    return lambda state: (state.epoch + 1, state.refitting) == (epoch, refitting) and state.step > 0


if __name__ == "__main__":
    from keras_mvn.cli import main

    with signalled(signal.SIGKILL, in_epoch(int(sys.argv.pop(1)))):
        main()
