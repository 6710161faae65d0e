"""Measures prediction without TensorFlow beside fastText and a frozen MiniLM, and prints Markdown tables.

The peers run on one thread. Each side is measured in turns, so that a change in the machine's load meets both, and the
tables give the medians. `serve_speed.py` measures the server.
"""

import argparse
import statistics
from collections.abc import Iterator
from pathlib import Path

from measuring import Bench, print_tables

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MILLION = 1_000_000


def trained(bench: Bench, name: str, variant: str = "default", *options: str) -> Path:
    return bench.train(f"{name}.{variant}", bench.data / name / "train.csv.gz", *options)[0]


def side_by_side(bench: Bench, model: Path, name: str, effort: str, peer: str, turns: int) -> dict[str, object]:
    """One row of speeds and accuracies: the model on all cores and on one, and the peer."""
    arguments = "predict_speed.py", model, bench.data / name / "test.csv.gz", "--effort", effort
    runs = [
        {
            "all": bench.script(f"{model.stem}.{effort}.{turn}", *arguments),
            "peer": bench.peers(f"{name}.{peer}.{turn}", bench.data / name, "--only", peer)[peer],
            "one": bench.script(f"{model.stem}.{effort}.one_core.{turn}", *arguments, "--one-thread"),
        }
        for turn in range(turns)
    ]
    speeds = {side: statistics.median(run[side]["texts_per_second"] for run in runs) for side in runs[0]}
    return {
        "Data": name,
        "Effort": effort,
        "Accuracy": f"{runs[0]['all']['accuracy']:.1f}",
        "Passed on": f"{runs[0]['all']['passed_on']:.0%}",
        "Texts a second": f"{speeds['all']:,.0f}",
        "One text": f"{statistics.median(run['all']['one_text_ms'] for run in runs):.2f} ms",
        f"`{peer}`": f"{speeds['peer']:,.0f} a second, {runs[0]['peer']['accuracy']:.1f}",
        "Ratio": f"{speeds['all'] / speeds['peer']:.1f}x",
        "Ratio on one core": f"{speeds['one'] / speeds['peer']:.1f}x",
    }


def command(bench: Bench, options: argparse.Namespace) -> Iterator[dict]:
    """The whole `predict` command, on banking77's test file and on a million of ag_news's rows."""
    million = bench.work / "million.csv"
    if not million.exists():
        bench.table("ag_news", "train").sample(MILLION, replace=True, random_state=0).to_csv(million, index=False)
    test = bench.data / "banking77" / "test.csv.gz"
    for name, data, effort in (("banking77", test, "fast"), ("banking77", test, "auto"), ("ag_news", million, "fast")):
        arguments = "predict", trained(bench, name), data, "-o", bench.work / "predicted.csv", "--effort", effort
        runs = [bench.command(f"{name}.command.{effort}.{turn}", *arguments) for turn in range(options.turns)]
        yield {
            "Data": f"{name}, {data.name}",
            "Effort": effort,
            "Seconds": f"{statistics.median(run['seconds'] for run in runs):.2f}",
            "Peak MB": f"{1000 * max(run['gigabytes'] for run in runs):.0f}",
        }


def fast_stage(bench: Bench, options: argparse.Namespace) -> Iterator[dict]:
    for name in options.sets:
        yield side_by_side(bench, trained(bench, name), name, "fast", "fasttext_bare", options.turns)


def two_stages(bench: Bench, options: argparse.Namespace) -> Iterator[dict]:
    for name in options.sets:
        yield side_by_side(bench, trained(bench, name), name, "auto", "frozen_minilm", options.turns)


def minilm_on_every_text(bench: Bench, options: argparse.Namespace) -> Iterator[dict]:
    model = trained(bench, "banking77", "minilm", "--effort", "full", "--set", f"frozen_encoder={MINILM}")
    yield side_by_side(bench, model, "banking77", "full", "frozen_minilm", options.turns)


if __name__ == "__main__":
    tables = command, fast_stage, two_stages, minilm_on_every_text
    print_tables(__doc__, tables, sets=["banking77", "ag_news", "newsgroups20"], turns=3)
