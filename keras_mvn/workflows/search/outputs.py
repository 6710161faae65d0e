"""What a search leaves for its user beside the model: the winner's settings, the table of trials and a plot."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from keras_mvn.config import Settings
from keras_mvn.data.atomic import atomic_path
from keras_mvn.errors import import_extra
from keras_mvn.workflows.search.folder import BASE_TRIAL, TrialResult, write_bytes


def write_settings(path: Path, settings: Settings) -> None:
    """Defaults are written too, so that the file means the same if they change."""
    lines = [f"{name} = {_toml(value)}\n" for name, value in settings.of_model().items() if value is not None]
    write_bytes(path, "".join(lines).encode())


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)


def trial_row(result: TrialResult, searched: dict[str, Any]) -> dict[str, Any]:
    scores = {"val_loss": result.val_loss, "val_accuracy": result.val_accuracy, "best_epoch": result.best_epoch}
    notes = {"seconds": result.seconds, "worker": result.worker, "error": result.error}
    return {"trial": result.number, **scores, "epochs": result.changes.get("epochs"), **searched, **notes}


def write_table(path: Path, rows: list[dict[str, Any]]) -> None:
    # As objects, whole numbers stay whole beside a failed trial's blanks.
    write_bytes(path, pd.DataFrame(rows, dtype=object).to_csv(index=False).encode())


def plot_views(path: Path, rows: list[dict[str, Any]]) -> None:
    """Scores against the number of views. `rows` come best first."""
    table = pd.DataFrame(rows).dropna(subset="val_loss")
    figure = import_extra("matplotlib.figure", "tune", "A search").Figure(figsize=(9, 4), layout="constrained")
    groups = (
        ("trials", table, {"color": "tab:blue", "alpha": 0.5}),
        ("base settings", table[table.trial == BASE_TRIAL], {"color": "black", "marker": "x", "s": 80}),
        ("best", table[:1], {"edgecolor": "tab:red", "facecolor": "none", "s": 160}),
    )
    for axes, score in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
        for label, group, style in groups:
            axes.scatter(group["views"], group[f"val_{score}"], label=label, **style)
        axes.set(xlabel="views", ylabel=f"validation {score}", xticks=table["views"].unique())
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=len(groups), frameon=False)
    with atomic_path(path) as temporary:
        figure.savefig(temporary, format="png")
