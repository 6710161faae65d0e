"""The files of each named data set, and the default model that is trained on it.

A name is a folder of the data folder, such as `trec6`, or `demo` for the example tickets. `sst5/train_phrases` trains
on another file of the folder, and `banking77@5` on five rows of each class, which the seed draws.
"""

from pathlib import Path

import pandas as pd
from labelled import read_labelled, sample
from measuring import HERE, Bench

# A transformer takes minutes over more than this.
MOST_SCORED_CHARACTERS = 2_500_000
MOST_TIMED_CHARACTERS = 500_000
SCORED_ROWS = 2000


def key(name: str, *parts: object) -> str:
    """The name of a file in the work folder."""
    return ".".join(map(str, (name.replace("/", "-"), *parts)))


def files(bench: Bench, name: str, seed: int = 0) -> tuple[Path, Path]:
    """The training file and the test file."""
    whole, _, rows_a_class = name.partition("@")
    if rows_a_class:
        training, test = files(bench, whole)
        drawn = read_labelled(training).groupby("label").sample(int(rows_a_class), random_state=seed)
        return _written(bench, key(name, seed), drawn), test
    if name == "demo":
        return HERE.parent / "examples/tickets.csv", HERE.parent / "examples/tickets_test.csv"
    folder, _, split = name.partition("/")
    return bench.data / folder / f"{split or 'train'}.csv.gz", bench.data / folder / "test.csv.gz"


def scored_file(bench: Bench, name: str) -> Path:
    """The test file, or a seeded sample of it if its texts are long."""
    table = read_labelled(test := files(bench, name)[1])
    if table.text.str.len().sum() <= MOST_SCORED_CHARACTERS:
        return test
    return _written(bench, key(name, "scored"), sample(table, SCORED_ROWS))


def timed_file(bench: Bench, name: str) -> Path:
    """The test texts on which all sides of a ratio are timed."""
    table = sample(read_labelled(files(bench, name)[1]))
    return _written(bench, key(name, "timed"), table[table.text.str.len().cumsum() <= MOST_TIMED_CHARACTERS])


def trained(bench: Bench, name: str, seed: int = 0, *options: object) -> tuple[Path, dict]:
    """The model's path, and what its training cost. Without the cache, each run pays for its embeddings."""
    arguments = "--seed", seed, "--set", "cache=false", *options
    return bench.train(key(name, seed, *options), files(bench, name, seed)[0], *arguments)


def _written(bench: Bench, name: str, table: pd.DataFrame) -> Path:
    table.to_csv(path := bench.work / f"{name}.csv", index=False)
    return path
