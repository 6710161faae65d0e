"""Runs the commands that the benchmarks time, and remembers their results so that an interrupted run resumes."""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Bench:
    data: Path
    yardsticks: Path | None
    peers_python: Path | None
    work: Path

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
        return pd.read_csv(self.data / name / f"{split}.csv.gz", dtype=str, keep_default_na=False)

    def command(self, name: str, *arguments: object) -> dict:
        return self.measure(name, sys.executable, "-m", "keras_mvn", *arguments)

    def script(self, name: str, script: str, *arguments: object) -> dict:
        return self.measure(name, sys.executable, HERE / script, *arguments)

    def python_for_peers(self) -> Path:
        """fastText's wheel needs an older NumPy, so the peers get an environment of their own."""
        environment = self.work / "peers"
        if not self.peers_python and not (environment / "ready").exists():
            subprocess.run([sys.executable, "-m", "venv", environment], check=True)
            packages = ["scikit-learn", "pandas", "numpy<2", "fasttext-wheel", "onnxruntime", "tokenizers"]
            subprocess.run([environment / "bin/pip", "install", "--quiet", *packages], check=True)
            (environment / "ready").touch()
        return self.peers_python or environment / "bin/python"

    def yardstick(self, script: str) -> Path:
        if not self.yardsticks:
            sys.exit(f"This table needs --yardsticks, the folder of {script}.")
        return self.yardsticks / script

    def peers(self, name: str, folder: Path, *arguments: object) -> dict[str, dict]:
        script = self.yardstick("peers.py")
        lines = self.measure(name, self.python_for_peers(), script, folder, *arguments)["lines"]
        return {line["peer"]: line for line in lines}

    def plain_keras(self, name: str, *arguments: object) -> dict:
        return self.measure(name, sys.executable, self.yardstick("plain_keras.py"), *arguments)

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


def print_table(title: str, rows: list[dict]) -> None:
    print(f"\n## {title}\n")
    for cells in (rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)):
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
    parser.add_argument("--yardsticks", type=Path, help="The folder of peers.py and plain_keras.py.")
    parser.add_argument("--peers-python", type=Path, help="A Python that can run peers.py. By default, one is set up.")
    for name, value in defaults.items():
        many = {"nargs": "+"} if isinstance(value, list) else {"type": type(value)}
        parser.add_argument(f"--{name.replace('_', '-')}", default=value, **many)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    bench = Bench(options.data, options.yardsticks, options.peers_python, options.work)
    for name in options.tables:
        if rows := list(by_name[name](bench, options)):
            print_table(name, rows)
