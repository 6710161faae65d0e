"""An evaluation as one HTML page."""

import base64
import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from keras_mvn.evaluation.metrics import Evaluation, reliability
from keras_mvn.evaluation.outcomes import Outcomes
from keras_mvn.explanation import Explanation
from keras_mvn.pages import write_page
from keras_mvn.runtime.abstention import precision_curve

ERRORS_SHOWN, CONFUSIONS_SHOWN = 25, 15
# A larger matrix is mostly empty cells, and the list of confusions says more.
LARGEST_MATRIX = 20


def write_report(
    path: str | Path,
    evaluation: Evaluation,
    outcomes: Outcomes,
    history: list[dict[str, float]],
    explain_rows: Callable[[list[int]], Sequence[Explanation]],
) -> None:
    wrong = np.flatnonzero(~outcomes.right)
    rows = wrong[np.argsort(-outcomes.confidences[wrong], kind="stable")[:ERRORS_SHOWN]].tolist()
    labels = [[outcomes.labels[place] for place in outcomes.truth[row].indices] for row in rows]
    write_page(
        path,
        "report.html",
        evaluation=evaluation,
        multi_label=outcomes.multi_label,
        charts=_charts(outcomes, history),
        errors=list(zip(labels, explain_rows(rows), strict=True)),
        **_confusions(outcomes),
    )


def _confusions(outcomes: Outcomes) -> dict[str, Any]:
    """With several labels a text, a confusion is a label that was missed beside one that was wrongly given."""
    names, truth = outcomes.labels, outcomes.truth
    pairs = ((truth - outcomes.hits).T @ (outcomes.predicted - outcomes.hits)).tocoo()
    sizes, commonest = truth.getnnz(axis=0), np.argsort(-pairs.data, kind="stable")[:CONFUSIONS_SHOWN]
    cells = zip(pairs.row[commonest], pairs.col[commonest], pairs.data[commonest], strict=True)
    confusions = [(names[label], names[given], int(rows), rows / sizes[label]) for label, given, rows in cells]
    if outcomes.multi_label or len(names) > LARGEST_MATRIX:
        return {"confusions": confusions, "matrix": None}
    counts = (truth.T @ outcomes.predicted).toarray().astype(int).tolist()
    return {"confusions": confusions, "matrix": list(zip(names, counts, strict=True))}


def _charts(outcomes: Outcomes, history: list[dict[str, float]]) -> dict[str, str]:
    confidence, accuracy, _ = reliability(outcomes)
    _, answered, right = np.array(precision_curve(outcomes.confidences, outcomes.right)).T

    def by_epoch(name: str) -> dict[str, Any]:
        keys = {"training (network alone)": name, "validation (whole model)": f"val_{name}"}
        points = {
            title: [(e, logs[key]) for e, logs in enumerate(history, 1) if key in logs] for title, key in keys.items()
        }
        return {title: np.transpose(line) for title, line in points.items() if line}

    charts = {
        "Reliability": ("confidence", "share right", {"model": (confidence, accuracy), "ideal": ((0, 1), (0, 1))}),
        "Precision and coverage": (
            "share answered",
            "share right",
            {"model": (answered / answered[-1], right / answered)},
        ),
        "Loss": ("epoch", "", by_epoch("loss")),
        "Accuracy": ("epoch", "", by_epoch("accuracy")),
    }
    return {title: _chart(title, *parts) for title, parts in charts.items() if parts[2]}


def _chart(title: str, across: str, up: str, lines: dict[str, Any]) -> str:
    figure = Figure(figsize=(3.3, 3), layout="constrained")
    axes = figure.subplots()
    for name, (x, y) in lines.items():
        axes.plot(x, y, "k:" if name == "ideal" else ".-" if len(x) <= 40 else "-", label=name)
    axes.set(title=title, xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    if across == "epoch":
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    if list(lines) != ["model"]:
        axes.legend(frameon=False, fontsize=9)
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator")))
    return base64.b64encode(svg.getvalue()).decode()
