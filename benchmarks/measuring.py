"""Runs the commands that the benchmarks time, and remembers their results so that an interrupted run resumes."""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from labelled import read_labelled

HERE = Path(__file__).parent
ONE_THREAD = "OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1", "MKL_NUM_THREADS=1", "RAYON_NUM_THREADS=1"


@dataclass(frozen=True)
class Bench:
    data: Path
    work: Path
    peers_python: Path | None = None

    def remember(self, name: str, job: Callable[[], dict]) -> dict:
        record = self.work / f"{name}.json"
        if not record.exists():
            print(f"Measuring {name}", file=sys.stderr)
            record.write_text(json.dumps(job()))
        return json.loads(record.read_text())

    def measure(self, name: str, *command: object) -> dict:
        """The command's seconds, peak gigabytes and lines of JSON output, the last of them merged in."""
        return self.remember(name, lambda: _run([str(word) for word in command]))

    def table(self, name: str, split: str) -> pd.DataFrame:
        return read_labelled(self.data / name / f"{split}.csv.gz")

    def command(self, name: str, *arguments: object) -> dict:
        return self.measure(name, sys.executable, "-m", "keras_mvn", *arguments)

    def python_for_peers(self) -> Path:
        environment = self.work / "peers"
        if not self.peers_python and not (environment / "ready").exists():
            subprocess.run([sys.executable, "-m", "venv", environment], check=True)
            subprocess.run([environment / "bin/pip", "install", "-qr", HERE / "peers-requirements.txt"], check=True)
            (environment / "ready").touch()
        return self.peers_python or environment / "bin/python"

    def peer_command(self, peer: str, *arguments: object) -> list[object]:
        # fastText leaves part of its table uninitialised, and can then fail on a NaN. Memory fresh from mmap is zero.
        zeroed = ["MALLOC_MMAP_THRESHOLD_=1048576"] if peer.startswith("fasttext") else []
        return ["env", *ONE_THREAD, *zeroed, self.python_for_peers(), HERE / "peers.py", peer, *arguments]

    def train(self, name: str, data: Path, *options: object) -> tuple[Path, dict]:
        model = self.work / f"{name}.keras"
        return model, self.command(f"{name}.train", "train", data, "-o", model, *options)

    def accuracy(self, model: Path, data: Path, effort: str = "auto") -> float:
        scores = self.command(f"{model.stem}.evaluate.{effort}", "evaluate", model, data, "--json", "--effort", effort)
        return 100 * scores["accuracy"]


def _run(command: list[str]) -> dict:
    done = subprocess.run([sys.executable, HERE / "timed_command.py", *command], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    *lines, costs = (json.loads(line) for line in done.stdout.splitlines() if line.startswith("{"))
    return {**(lines[-1] if lines else {}), **costs, "lines": lines}


def peak_bytes() -> int:
    """The most memory that this process has held. Unlike `getrusage`, it leaves out the parent's."""
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def print_table(title: str, rows: list[dict]) -> None:
    print(f"\n## {title}\n")
    columns = list(dict.fromkeys(column for row in rows for column in row))
    for cells in (columns, ["---"] * len(columns), *([row.get(column, "") for column in columns] for row in rows)):
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_tables(description: str, tables: Iterable[Callable], **defaults: object) -> None:
    """The command line of a script whose `tables` take a `Bench` and the options, and yield rows."""
    by_name = {table.__name__: table for table in tables}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="A folder of NAME/train.csv.gz and NAME/test.csv.gz.")
    parser.add_argument("--tables", nargs="+", choices=by_name, default=list(by_name))
    parser.add_argument(
        "--work", type=Path, default=Path("build/benchmarks"), help="Where results are kept, to resume."
    )
    parser.add_argument("--peers-python", type=Path, help="A Python with peers-requirements.txt. Else one is set up.")
    for name, value in defaults.items():
        many = {"nargs": "+"} if isinstance(value, list) else {"type": type(value)}
        parser.add_argument(f"--{name.replace('_', '-')}", default=value, **many)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    bench = Bench(options.data, options.work, options.peers_python)
    for name in options.tables:
        if rows := list(by_name[name](bench, options)):
            print_table(name, rows)
