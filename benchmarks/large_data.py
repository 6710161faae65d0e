"""Trains on ever more rows, sorted by label, to show how memory, time and accuracy follow the size of a file.

Each row joins the first half of one training text to the second half of another of the same class.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import Bench, print_table

ONE_EPOCH = "--epochs", 1, "--set", "refit=false", "--set", "cache=false"


def write_rows(source: pd.DataFrame, count: int, path: Path) -> float:
    """Returns the share of distinct texts."""
    random, parts = np.random.default_rng(0), []
    for label, group in source.groupby("label"):
        words = group.text.str.split()
        starts = np.array([" ".join(text[: len(text) // 2]) + " " for text in words], object)
        ends = np.array([" ".join(text[len(text) // 2 :]) for text in words], object)
        size = round(count * len(group) / len(source))
        parts.append(pd.DataFrame({"text": random.choice(starts, size) + random.choice(ends, size), "label": label}))
    table = pd.concat(parts)
    table.to_csv(path, index=False)
    return table.text.nunique() / len(table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="With train.csv.gz and test.csv.gz.")
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks"))
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    bench, rows = Bench(args.folder.parent, args.work), []
    source = bench.table(args.folder.name, "train")
    for count in args.rows:
        name = f"{args.folder.name}.{count}"
        distinct = write_rows(source, count, args.work / f"{name}.csv")
        model, costs = bench.train(name, args.work / f"{name}.csv", *ONE_EPOCH)
        predicting = bench.command(
            f"{name}.predict",
            "predict",
            model,
            args.work / f"{name}.csv",
            "-o",
            args.work / "out.csv",
            "--effort",
            "fast",
        )
        rows.append(
            {
                "Rows": f"{count:,}",
                "Distinct": f"{distinct:.0%}",
                "Test accuracy": f"{bench.accuracy(model, args.folder / 'test.csv.gz'):.1f}",
                "`train`, one epoch": f"{costs['seconds']:.0f} s, {costs['gigabytes']:.1f} GB",
                "`predict --effort fast`": f"{predicting['seconds']:.0f} s, {predicting['gigabytes']:.1f} GB",
            }
        )
    print_table("large_data", rows)


if __name__ == "__main__":
    main()
