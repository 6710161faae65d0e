"""An evaluation as one HTML page."""

import base64
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from keras_mvn.data import Examples
from keras_mvn.evaluation.metrics import Answered, Evaluation, answered_at, reliability
from keras_mvn.evaluation.outcomes import Outcomes
from keras_mvn.explanation import Explanation
from keras_mvn.pages import write_page
from keras_mvn.runtime.abstention import precision_curve

ERRORS_SHOWN, CONFUSIONS_SHOWN = 25, 15
# A larger matrix is mostly empty cells, and the list of confusions says more.
LARGEST_MATRIX = 20
THRESHOLDS = (0.0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


def write_report(
    path: str | Path,
    evaluation: Evaluation,
    outcomes: Outcomes,
    history: list[dict[str, float]],
    explain_rows: Callable[[list[int]], Sequence[Explanation]],
    examples: Examples | None = None,
    model: str = "",
    by: str | None = None,
) -> None:
    """Writes the page, whole or not at all.

    Args:
        path: The HTML file.
        evaluation: The scores.
        outcomes: The answers that were scored.
        history: The losses and accuracies of each epoch of training.
        explain_rows: Explains the answers for the texts at some positions.
        examples: The texts, which give the page their source's name and their row numbers.
        model: What to call the model.
        by: What to call the groups of `evaluation`.
    """
    wrong = np.flatnonzero(~outcomes.right)
    rows = wrong[np.argsort(-outcomes.confidences[wrong], kind="stable")[:ERRORS_SHOWN]].tolist()
    labels = [[outcomes.labels[place] for place in outcomes.truth[row].indices] for row in rows]
    write_page(
        path,
        "report.html",
        evaluation=evaluation,
        multi_label=outcomes.multi_label,
        model=model,
        data=examples.name if examples else "",
        by=by or "group",
        rejected=int(outcomes.rejected.sum()),
        thresholds=_thresholds(outcomes, evaluation.answered),
        charts=_charts(outcomes, evaluation.answered, history),
        errors=list(zip(examples.row_names(rows) if examples else rows, labels, explain_rows(rows), strict=True)),
        **_confusions(outcomes),
    )


def _thresholds(outcomes: Outcomes, chosen: Answered | None) -> list[Answered]:
    listed = [
        answered_at(outcomes, threshold) for threshold in THRESHOLDS if not chosen or threshold != chosen.threshold
    ]
    return sorted([*listed, *([chosen] if chosen else [])], key=lambda answered: answered.threshold)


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


def _charts(outcomes: Outcomes, chosen: Answered | None, history: list[dict[str, float]]) -> dict[str, str]:
    confidence, accuracy, _ = reliability(outcomes)
    _, answered, right = np.array(precision_curve(outcomes.confidences, outcomes.right)).T

    def by_epoch(name: str) -> dict[str, Any]:
        keys = {"training (network alone)": name, "validation (whole model)": f"val_{name}"}
        points = {
            title: [(e, logs[key]) for e, logs in enumerate(history, 1) if key in logs] for title, key in keys.items()
        }
        return {title: np.transpose(line) for title, line in points.items() if line}

    charts = [
        Chart(
            "Reliability",
            "confidence",
            "accuracy",
            {"model": (confidence, accuracy), "ideal": ((0, 1), (0, 1))},
            chosen.threshold if chosen else None,
        ),
        Chart(
            "Precision and coverage",
            "coverage",
            "precision",
            {"model": (answered / answered[-1], right / answered)},
            chosen.coverage if chosen else None,
        ),
        Chart("Loss", "epoch", "", by_epoch("loss")),
        Chart("Accuracy", "epoch", "", by_epoch("accuracy")),
    ]
    return {chart.title: chart.as_svg() for chart in charts if chart.lines}


@dataclass(frozen=True)
class Chart:
    """Named lines of x and y values. `threshold` is where on the x axis the model starts to abstain."""

    title: str
    across: str
    up: str
    lines: dict[str, Any]
    threshold: float | None = None

    def as_svg(self) -> str:
        """The picture, in Base64."""
        figure = Figure(figsize=(3.3, 3), layout="constrained")
        axes = figure.subplots()
        for name, (x, y) in self.lines.items():
            axes.plot(x, y, "k:" if name == "ideal" else ".-" if len(x) <= 40 else "-", label=name)
        if self.threshold is not None:
            axes.axvline(self.threshold, color="tab:red", linestyle="--", linewidth=1, label="threshold")
        axes.set(title=self.title, xlabel=self.across, ylabel=self.up)
        axes.spines[["top", "right"]].set_visible(False)
        if self.across == "epoch":
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        if list(self.lines) != ["model"] or self.threshold is not None:
            axes.legend(frameon=False, fontsize=9)
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator")))
        return base64.b64encode(svg.getvalue()).decode()
