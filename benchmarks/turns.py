"""Times the sides of a ratio in turns, so that a change in the machine's load meets all of them.

A side is a process that trains or loads once, prints a line of JSON about itself, and then prints a line of timings
for each line that it reads. This module holds both ends of that exchange, and needs only the standard library.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

LEAST_SECONDS = 0.5
PREFIX = "result: "  # Libraries print to standard output too.


def keep_to_cores(count: int) -> None:
    """Confines every thread of this process, and those that they start."""
    cores = sorted(os.sched_getaffinity(0))[:count]
    for thread in Path("/proc/self/task").iterdir():
        os.sched_setaffinity(int(thread.name), cores)


def texts_per_second(job: Callable[[], object], texts: int) -> float:
    """The best speed of a job, which is repeated if it is short."""
    seconds = []
    while sum(seconds) < LEAST_SECONDS:
        started = time.perf_counter()
        job()
        seconds.append(time.perf_counter() - started)
    return texts / min(seconds)


def answer_turns(timings: Callable[[], dict], **facts: object) -> None:
    print(f"\n{PREFIX}{json.dumps(facts)}", flush=True)
    for _ in sys.stdin:
        print(f"\n{PREFIX}{json.dumps(timings())}", flush=True)


class Side:
    def __init__(self, command: Iterable[object], stack: ExitStack) -> None:
        self._command = list(map(str, command))
        self._errors = stack.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        self._process: subprocess.Popen | None = None
        stack.enter_context(closing(self))

    def start(self) -> dict:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._errors}
        self._process = subprocess.Popen(self._command, text=True, **pipes)
        return self._answer()

    def take_turn(self) -> dict:
        print(file=self._process.stdin, flush=True)
        return self._answer()

    def close(self) -> None:
        if self._process:
            self._process.communicate()

    def _answer(self) -> dict:
        for line in self._process.stdout:
            if line.startswith(PREFIX):
                return json.loads(line.removeprefix(PREFIX))
        self._errors.seek(0)
        sys.exit(f"{shlex.join(self._command)} failed:\n{self._errors.read()}")


def take_turns(commands: Mapping[str, Iterable[object]], turns: int) -> dict[str, dict]:
    """For each side, its facts, and a list of each of its timings. Sides get ready together, but are timed alone."""
    with ExitStack() as stack:
        sides = {name: Side(command, stack) for name, command in commands.items()}
        with ThreadPoolExecutor(os.process_cpu_count()) as pool:
            results = dict(zip(sides, pool.map(Side.start, sides.values()), strict=True))
        for _ in range(turns):
            for name, side in sides.items():
                for timing, value in side.take_turn().items():
                    results[name].setdefault(timing, []).append(value)
    return results


def ratio(ours: list[float], theirs: list[float]) -> float:
    """The median of the turns' own ratios."""
    return median(one / other for one, other in zip(ours, theirs, strict=True))
