"""Run on two workers: differing data, SIGTERM to the second worker, then the death of the chief."""

import signal
import sys

from keras_mvn import cli, cluster
from tests.distribution.interruptions import in_epoch, signalled


def attempt(*options):
    sys.argv[1:] = [*command, *options]
    try:
        cli.main()
    except SystemExit as end:
        print(end.code, flush=True)


if __name__ == "__main__":
    command, second = sys.argv[1:], not cluster.is_chief("auto")
    attempt(*["--text-column=text", "--text-column=id"] * second)
    try:
        signal.raise_signal(signal.SIGTERM)
    except SystemExit:
        print("Ended outside training.", flush=True)
    with signalled(signal.SIGTERM, lambda state: second and in_epoch(2)(state)):
        attempt()
    with signalled(signal.SIGKILL, lambda state: not second and in_epoch(3)(state)):
        cli.main()
