"""Measures the figures of docs/benchmarks.md beside the yardsticks, and prints its tables. Needs a quiet Linux machine.

Results are kept in the work folder, so repeating the command resumes it. Delete the folder to measure afresh.
"""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from statistics import mean, median

import pandas as pd
from measuring import Bench, print_tables

SETS = ["banking77", "sst5", "sst5/train_phrases", "trec6", "ag_news", "newsgroups20", "imdb_ratings"]
SETS += ["germeval18_de", "thucnews_zh"]
SPEED_SETS = ["banking77", "ag_news", "newsgroups20"]
PEERS = {"word_svm": "Word SVM", "word_char_svm": "Word + character SVM", "fasttext": "fastText"}
SEEDS, SECONDS_FOR_MORE_SEEDS = range(3), 180
# Each speed is taken this many times, in turn with its yardstick, because a shared machine drifts.
ROUNDS = range(3)


def files(bench: Bench, name: str) -> tuple[Path, Path]:
    folder, _, split = name.partition("/")
    return bench.data / folder / f"{split or 'train'}.csv.gz", bench.data / folder / "test.csv.gz"


def trained(bench: Bench, name: str, seed: int = 0, model: str = "mvn") -> tuple[Path, dict]:
    options = ("--model", model) if model != "mvn" else ()
    return bench.train(f"{name.replace('/', '-')}.{model}.{seed}", files(bench, name)[0], "--seed", seed, *options)


def accuracy(bench: Bench, options: Namespace) -> Iterator[dict]:
    for name in options.sets:
        model, first = trained(bench, name)
        runs = [trained(bench, name, seed) for seed in (SEEDS if first["seconds"] < SECONDS_FOR_MORE_SEEDS else [0])]
        scores = [bench.accuracy(path, files(bench, name)[1]) for path, _ in runs]
        yield {
            "Data": name,
            "Accuracy": f"{mean(scores):.1f}",
            "Each seed": ", ".join(f"{score:.1f}" for score in scores),
            "`train`, s": f"{first['seconds']:.0f}",
            "Memory, GB": f"{max(costs['gigabytes'] for _, costs in runs):.1f}",
            "File, MB": f"{model.stat().st_size / 1e6:.0f}",
        }


def peers(bench: Bench, options: Namespace) -> Iterator[dict]:
    for name in options.sets:
        training, _ = files(bench, name)
        split = training.name.removesuffix(".csv.gz")
        found = bench.peers(f"{name.replace('/', '-')}.peers", training.parent, "--train", split)
        yield {"Data": name, **{title: found[peer]["accuracy"] for peer, title in PEERS.items()}}


def little_data(bench: Bench, options: Namespace) -> Iterator[dict]:
    for name in sorted({"banking77", "ag_news"} & {*options.sets}):
        training, test = files(bench, name)
        table, results = pd.read_csv(training, dtype=str, keep_default_na=False), []
        for seed in SEEDS:
            folder = bench.work / f"{name}.20.{seed}"
            folder.mkdir(exist_ok=True)
            table.groupby("label").sample(20, random_state=seed).to_csv(folder / "train.csv.gz", index=False)
            (folder / test.name).write_bytes(test.read_bytes())
            model, _ = bench.train(folder.name, folder / "train.csv.gz", "--seed", seed)
            found = bench.peers(f"{folder.name}.peers", folder)
            scores = {title: found[peer]["accuracy"] for peer, title in PEERS.items()}
            results.append({"keras-mvn": bench.accuracy(model, test), **scores})
        yield {"Data": name, **pd.DataFrame(results).mean().round(1)}


def prediction(bench: Bench, options: Namespace) -> Iterator[dict]:
    for name in filter(options.sets.__contains__, SPEED_SETS):
        model, test = trained(bench, name)[0], files(bench, name)[1]
        rounds = [
            (
                bench.script(f"{name}.predict.{turn}", "predict_speed.py", model, test),
                bench.peers(f"{name}.fasttext.{turn}", test.parent, "--only", "fasttext")["fasttext"],
                bench.script(f"{name}.predict1.{turn}", "predict_speed.py", model, test, "--one-thread"),
            )
            for turn in ROUNDS
        ]
        ours, fasttext, one_thread = (
            median(run["texts_per_second"] for run in runs) for runs in zip(*rounds, strict=True)
        )
        yield {
            "Data": name,
            "Texts a second": f"{ours:,.0f}",
            "fastText": f"{fasttext:,.0f}",
            "Ratio": f"{ours / fasttext:.1f}x",
            "Ratio on one thread": f"{one_thread / fasttext:.1f}x",
            "One short text, ms": f"{median(turn[0]['one_text_ms'] for turn in rounds):.2f}",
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
            row[f"`{network}` accuracy"] = f"{bench.accuracy(model, files(bench, name)[1]):.1f}"
        arguments = files(bench, name)[0], "--default-sizes", "--steps", 60
        mvn, both = (bench.script(f"{name}.{n}.sizes", "train_speed.py", n, *arguments) for n in ("mvn", "amvn"))
        yield {
            **row,
            "Time for a step": f"{mvn['texts_per_second'] / both['texts_per_second']:.1f}x",
            "Time to predict": f"{mvn['predicted_per_second'] / both['predicted_per_second']:.1f}x",
        }


if __name__ == "__main__":
    print_tables(__doc__, (accuracy, peers, little_data, prediction, training, amb, amvn), sets=SETS)
