"""Measures the figures of docs/benchmarks.md beside the yardsticks, and prints its tables. Needs a quiet Linux machine.

Results are kept in the work folder, so repeating the command resumes it. Delete the folder to measure afresh.
"""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from statistics import mean, median

import numpy as np
import pandas as pd
from measuring import HERE, Bench, print_tables

from keras_mvn import TextClassifier

SETS = ["banking77", "sst5", "trec6", "ag_news", "newsgroups20", "imdb_ratings", "germeval18_de", "thucnews_zh", "demo"]
SPEED_SETS = ["banking77", "ag_news", "newsgroups20"]
ROWS_A_CLASS = [("banking77", 20), ("banking77", 5), ("ag_news", 20), ("thucnews_zh", 20)]
PEERS = {"word_svm": "Word SVM", "word_char_svm": "Word + character SVM", "fasttext": "fastText"}
PEERS["frozen_minilm"] = "Frozen MiniLM"
EFFORTS = "fast", "auto", "full"
SECONDS_FOR_MORE_SEEDS = 180


def files(bench: Bench, name: str) -> tuple[Path, Path]:
    if name == "demo":
        return HERE.parent / "examples/tickets.csv", HERE.parent / "examples/tickets_test.csv"
    folder, _, split = name.partition("/")
    return bench.data / folder / f"{split or 'train'}.csv.gz", bench.data / folder / "test.csv.gz"


def trained(bench: Bench, name: str, seed: int = 0, model: str = "mvn") -> tuple[Path, dict]:
    # Without the cache, each run pays for its own embeddings, as a first run does.
    options = "--seed", seed, "--model", model, "--set", "cache=false"
    return bench.train(f"{name.replace('/', '-')}.{model}.{seed}", files(bench, name)[0], *options)


def accuracy(bench: Bench, options: Namespace) -> Iterator[dict]:
    for name in options.sets:
        (model, first), test = trained(bench, name), files(bench, name)[1]
        seeds = range(options.seeds if first["seconds"] < SECONDS_FOR_MORE_SEEDS else 1)
        runs = [trained(bench, name, seed) for seed in seeds]
        scores = {effort: [bench.accuracy(path, test, effort) for path, _ in runs] for effort in options.efforts}
        yield {
            "Data": name,
            **{f"`{effort}`": f"{mean(each):.1f}" for effort, each in scores.items()},
            "Passed on": f"{mean(TextClassifier.load(path).report_.at().passed_on for path, _ in runs):.0%}",
            "Seeds": len(runs),
            "`train`, s": f"{min(costs['seconds'] for _, costs in runs):.0f}",
            "Memory, GB": f"{max(costs['gigabytes'] for _, costs in runs):.1f}",
            "File, MB": f"{model.stat().st_size / 1e6:.0f}",
        }


def peers(bench: Bench, options: Namespace) -> Iterator[dict]:
    for name in filter("demo".__ne__, options.sets):
        training, _ = files(bench, name)
        split = training.name.removesuffix(".csv.gz")
        found = bench.peers(f"{name.replace('/', '-')}.peers", training.parent, "--train", split)
        yield {"Data": name, **{title: found[peer]["accuracy"] for peer, title in PEERS.items()}}


def little_data(bench: Bench, options: Namespace) -> Iterator[dict]:
    for name, rows in (case for case in ROWS_A_CLASS if case[0] in options.sets):
        training, test = files(bench, name)
        table, results = pd.read_csv(training, dtype=str, keep_default_na=False), []
        for seed in range(options.seeds):
            folder = bench.work / f"{name}.{rows}.{seed}"
            folder.mkdir(exist_ok=True)
            table.groupby("label").sample(rows, random_state=seed).to_csv(folder / "train.csv.gz", index=False)
            (folder / test.name).write_bytes(test.read_bytes())
            model, _ = bench.train(folder.name, folder / "train.csv.gz", "--seed", seed)
            found = bench.peers(f"{folder.name}.peers", folder, "--only", "word_char_svm", "frozen_minilm")
            scores = {f"`{effort}`": bench.accuracy(model, test, effort) for effort in ("fast", "auto")}
            results.append(scores | {PEERS[peer]: line["accuracy"] for peer, line in found.items()})
        yield {"Data": name, "Rows a class": rows, **pd.DataFrame(results).mean().round(1)}


def _beside_peer(bench: Bench, name: str, effort: str, peer: str, turns: int) -> dict:
    """Each speed is taken several times, in turn with the peer's, because a shared machine drifts."""
    model, test = trained(bench, name)[0], files(bench, name)[1]
    ours = "predict_speed.py", model, test, "--effort", effort
    rounds = [
        (
            bench.script(f"{name}.{effort}.two_cores.{turn}", *ours),
            bench.peers(f"{name}.{peer}.{turn}", test.parent, "--only", peer)[peer],
            bench.script(f"{name}.{effort}.one_core.{turn}", *ours, "--one-thread"),
        )
        for turn in range(turns)
    ]
    two, theirs, one = (median(run["texts_per_second"] for run in runs) for runs in zip(*rounds, strict=True))
    return {
        "Data": name,
        "Accuracy": f"{rounds[0][0]['accuracy']:.1f}",
        "Passed on": f"{rounds[0][0]['passed_on']:.0%}",
        "Texts a second": f"{two:,.0f}",
        "Peer's accuracy": rounds[0][1]["accuracy"],
        "Peer's speed": f"{theirs:,.0f}",
        "Ratio": f"{two / theirs:.1f}x",
        "On one core": f"{one / theirs:.1f}x",
        "One short text, ms": f"{median(turn[0]['one_text_ms'] for turn in rounds):.2f}",
    }


def fast_speed(bench: Bench, options: Namespace) -> Iterator[dict]:
    for name in filter(options.sets.__contains__, SPEED_SETS):
        yield _beside_peer(bench, name, "fast", "fasttext_bare", options.turns)


def default_speed(bench: Bench, options: Namespace) -> Iterator[dict]:
    for name in filter(options.sets.__contains__, ["banking77", "ag_news", "trec6", "sst5"]):
        yield _beside_peer(bench, name, "auto", "frozen_minilm", options.turns)


def whole_command(bench: Bench, options: Namespace) -> Iterator[dict]:
    model, test = trained(bench, "banking77")[0], files(bench, "banking77")[1]
    texts = pd.read_csv(test).text
    (texts.sample(10**6, replace=True, random_state=0) + " " + np.arange(10**6).astype(str)).to_csv(
        million := bench.work / "million.csv", index=False
    )
    for data, effort in [(test, effort) for effort in EFFORTS] + [(million, "fast")]:
        arguments = "predict", model, data, "-o", bench.work / "out.csv", "--effort", effort
        runs = [bench.command(f"command.{data.stem}.{effort}.{turn}", *arguments) for turn in range(options.turns)]
        yield {
            "Rows": f"{len(texts) if data == test else 10**6:,}",
            "Effort": f"`{effort}`",
            "Seconds": f"{median(run['seconds'] for run in runs):.2f}",
            "MB": f"{1000 * median(run['gigabytes'] for run in runs):.0f}",
        }


def training(bench: Bench, options: Namespace) -> Iterator[dict]:
    for name in filter(options.sets.__contains__, ["banking77", "ag_news"]):
        data, _ = files(bench, name)
        for flags in ([], ["--conv"]):
            key = f"{name}{''.join(flags)}"
            ours = bench.script(f"{key}.epoch", "train_speed.py", "mvn", data, *flags)["texts_per_second"]
            plain = bench.plain_keras(f"{key}.plain", "mvn", data.parent, *flags)["train_texts_per_second"]
            yield {"Data": name, "Convolution rows": "yes" if flags else "no", **_beside_plain_keras(ours, plain)}


def _beside_plain_keras(ours: float, plain: float) -> dict:
    return {"Texts a second": f"{ours:,.0f}", "Plain Keras": f"{plain:,.1f}", "Ratio": f"{ours / plain:.1f}x"}


def amb(bench: Bench, options: Namespace) -> Iterator[dict]:
    data, _ = files(bench, "imdb_ratings")
    ours = bench.script("amb.epoch", "train_speed.py", "amb", data, "--batch", 32, "--steps", 10)
    plain = bench.plain_keras("amb.plain", "amb", data.parent, "--batch", 32, "--steps", 5)
    for job, speed in (("train", ours["texts_per_second"]), ("predict", ours["predicted_per_second"])):
        ratio = _beside_plain_keras(speed, plain[f"{job}_texts_per_second"])
        yield {"Job": job, **ratio, "Memory, GB": f"{ours['gigabytes']:.1f}"}


def amvn(bench: Bench, options: Namespace) -> Iterator[dict]:
    for name in filter(options.sets.__contains__, ["banking77", "sst5", "trec6", "germeval18_de", "thucnews_zh"]):
        row = {"Data": name}
        for network in ("mvn", "amvn"):
            model, _ = trained(bench, name, model=network)
            row[f"`{network}` accuracy"] = f"{bench.accuracy(model, files(bench, name)[1], 'fast'):.1f}"
        arguments = files(bench, name)[0], "--default-sizes", "--steps", 60
        mvn, both = (bench.script(f"{name}.{n}.sizes", "train_speed.py", n, *arguments) for n in ("mvn", "amvn"))
        yield {
            **row,
            "Time for a step": f"{mvn['texts_per_second'] / both['texts_per_second']:.1f}x",
            "Time to predict": f"{mvn['predicted_per_second'] / both['predicted_per_second']:.1f}x",
        }


if __name__ == "__main__":
    tables = accuracy, peers, little_data, fast_speed, default_speed, whole_command, training, amb, amvn
    print_tables(__doc__, tables, sets=SETS, efforts=list(EFFORTS), seeds=3, turns=3)
