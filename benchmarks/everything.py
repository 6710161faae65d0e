"""Times each command, on made-up texts that no default was tuned to."""

import string
import time

import numpy as np
import pandas as pd
from measuring import print_tables

from keras_mvn import ReadOptions, TextClassifier, read_examples

# Rows, words in each, and classes. A usual file has 5,000 rows.
INPUTS = {
    "150 rows": (150, 15, 5),
    "small": (500, 15, 5),
    "large": (50_000, 15, 5),
    "long documents": (1000, 2000, 5),
    "1,000 classes": (20_000, 15, 1000),
    "2,500 classes": (10_000, 15, 2500),
    "10,000 classes": (40_000, 15, 10_000),
}
MODELS = ["mvn", "amvn", "cnn", "han", "mb", "amb"]


def made_up(bench, name, seed=0):
    """Words with the frequencies of a language, a fifth of them shifted by the class."""
    path, (rows, length, classes) = bench.work / f"{name}.{seed}.csv", INPUTS[name]
    if not path.exists():
        random = np.random.default_rng(0)
        words = np.array(
            ["".join(random.choice(list(string.ascii_lowercase), n)) for n in random.integers(2, 10, 30_000)]
        )
        random = np.random.default_rng(seed + 1)  # Other texts of the same words.
        labels, ranks = np.arange(rows) % classes, random.zipf(1.2, (rows, length))
        places = (ranks + (random.random(ranks.shape) < 0.2) * 29 * (labels[:, None] + 1)) % len(words)
        texts = [" ".join(words[row]).replace("e ", "e. ") for row in places]
        pd.DataFrame({"text": texts, "label": [f"class {label}" for label in labels]}).to_csv(path, index=False)
    return path


def commands(bench, name, model):
    data, out = made_up(bench, name), bench.work / f"timed.{name}.{model}"
    saved, settings = f"{out}.keras", ("--model", model, "--epochs", 1, "--effort", "fast")
    fresh = made_up(bench, name, seed=1)
    return {
        "train": ("train", data, "-o", saved, *settings),
        "predict": ("predict", saved, data, "-o", f"{out}.csv"),
        "evaluate --report": ("evaluate", saved, data, "--report", f"{out}.html"),
        "explain": ("explain", saved, *pd.read_csv(data, nrows=20).text),
        "export": ("export", saved, f"{out}.served"),
        "suggest": ("suggest", saved, fresh, "-o", f"{out}.next.xlsx"),
        "calibrate": ("calibrate", saved, fresh, "-o", f"{out}.calibrated.keras"),
        "train --from": ("train", data, "--from", saved, "-o", f"{out}.more.keras"),
        "audit": ("audit", data, *settings),
        "tune": ("tune", data, "-o", f"{out}.search", "--trials", 2, *settings),
        "distill": ("distill", saved, data, "-o", f"{out}.student.keras", "--epochs", 1, "--cache", f"{out}.cache"),
    }


def timings(bench, options, name, model):
    for title, arguments in list(commands(bench, name, model).items())[: options.commands]:
        costs = bench.command(f"timed.{name}.{model}.{title}", *arguments)
        yield {"Command": f"`{title}`", "Seconds": f"{costs['seconds']:.1f}", "GB": f"{costs['gigabytes']:.1f}"}


def start_up(bench, options):
    yield {"`--help`, s": f"{bench.command('timed.help', '--help')['seconds']:.1f}"}


def each_command(bench, options):
    for model in options.models:
        for name in options.inputs:
            if not (model in ("mb", "amb") and name.endswith("classes")):  # They refuse so many.
                yield from (
                    {"Model": f"`{model}`", "Input": name, **row} for row in timings(bench, options, name, model)
                )


def formats(bench, options):
    next(timings(bench, options, "large", "mvn"))
    classifier, data = TextClassifier.load(bench.work / "timed.large.mvn.keras"), made_up(bench, "large")
    table = pd.read_csv(data)
    classifier.predict(table.text)

    def measure(path):
        started = time.perf_counter()
        if path.suffix == ".json":
            table.to_json(path, orient="records")
        elif path.suffix == ".txt":
            path.write_text("".join("__label__" + table.label.str.replace(" ", "") + " " + table.text + "\n"))
        else:
            classifier.predict_file(data, path)
        written = time.perf_counter()
        read_examples(path, ReadOptions(text_columns=("text",)))
        writing = "" if path.suffix in (".json", ".txt") else f"{written - started:.2f}"
        return {"`read_examples`, s": f"{time.perf_counter() - written:.2f}", "`predict_file` to it, s": writing}

    for suffix in ("csv", "csv.gz", "tsv", "jsonl", "parquet", "xlsx", "json", "txt"):
        path = bench.work / f"timed.format.{suffix}.file.{suffix}"
        yield {"Format": suffix, **bench.remember(f"timed.format.{suffix}", lambda path=path: measure(path))}


if __name__ == "__main__":
    print_tables(__doc__, (start_up, each_command, formats), models=MODELS, inputs=list(INPUTS), commands=11)
