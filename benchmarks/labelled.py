"""Reads the benchmarks' files of labelled texts, in the package's environment and in the peers'."""

from pathlib import Path

import pandas as pd


def read_labelled(path: str | Path, rows: int | None = None) -> pd.DataFrame:
    """Every cell is a string, even one such as `nan`, which is a phrase of sst5."""
    return pd.read_csv(path, dtype=str, keep_default_na=False, nrows=rows)


def sample(table: pd.DataFrame, most_rows: int | None = None) -> pd.DataFrame:
    """The same rows in the same random order every time."""
    return table.sample(frac=1, random_state=0)[:most_rows]
