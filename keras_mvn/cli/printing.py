"""Tables, evaluations and explanations as a terminal shows them."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from keras_mvn.explanation import Explanation

if TYPE_CHECKING:
    from keras_mvn.evaluation import Comparison, Evaluation

IN_FAVOUR, AGAINST, ATTENTION = (50, 140, 230), (240, 130, 40), (130, 100, 210)
COLUMN_GAP = 2


def print_evaluation(evaluation: Evaluation, multi_label: bool, views: dict[Any, list[float]] | None) -> None:
    rows = ((c.label, c.rows, *_percents(c.precision, c.recall, c.f1)) for c in evaluation.classes)
    print_table(["label"], ["rows", "precision", "recall", "F1"], rows)
    accuracy, macro, micro = _percents(evaluation.accuracy, evaluation.macro_f1, evaluation.micro_f1)
    first = f"Exactly right {accuracy}, micro F1 {micro}" if multi_label else f"Accuracy {accuracy}"
    print(
        f"{first}, macro F1 {macro}, on {evaluation.rows:,} rows. Calibration error {evaluation.calibration_error:.3f}."
    )
    if answered := evaluation.answered:
        precision = "" if answered.precision is None else f", with a precision of {answered.precision:.1%}"
        what = "keeps {:.1%} of its labels" if multi_label else "answers {:.1%} of these rows"
        print(f"It {what.format(answered.coverage)}{precision}.")
    if evaluation.groups:
        print()
        groups = ((g.name, g.rows, *_percents(g.accuracy, g.macro_f1)) for g in evaluation.groups)
        print_table(["group"], ["rows", "accuracy", "macro F1"], groups)
    if views:
        print("\nF1 of naive Bayes on each view alone:")
        names = [f"view {number}" for number, _ in enumerate(next(iter(views.values())), 1)]
        print_table(["label"], names, ((label, *_percents(*scores)) for label, scores in views.items()))
    if evaluation.baseline:
        _print_comparison(evaluation.baseline)


def _print_comparison(comparison: Comparison) -> None:
    changed = sorted((c for c in comparison.classes if c.lost or c.gained), key=lambda change: change.p_value)
    print("\nAccuracy, and the recall of each class that changed, against the baseline:")
    rows = (
        (
            "(all)" if c.label is None else c.label,
            c.rows,
            *_percents(c.before, c.after),
            c.lost,
            c.gained,
            "worse" * c.worse,
        )
        for c in (comparison.overall, *changed)
    )
    print_table(["label"], ["rows", "baseline", "now", "lost", "gained", ""], rows)
    print(
        "Significantly worse than the baseline." if comparison.worse else "Not significantly worse than the baseline."
    )


def print_explanations(explanations: Iterable[Explanation], attention: bool) -> None:
    console = Console(highlight=False)
    for explanation in explanations:
        console.print(Text(f"{plain(explanation.label)} {explanation.probability:.1%}", "bold"))
        table = Table.grid(padding=(0, 2))
        table.add_row("reasons", _marked(explanation, None))
        table.add_row("", Text("  ".join(f"{plain(word.text)} {word.score:+.2f}" for word in explanation.strongest())))
        for name, weights in explanation.attention.items() if attention else ():
            most = sorted(zip(weights, (word.text for word in explanation.words), strict=True), reverse=True)[:3]
            listed = Text("  ".join(f"{plain(word)} {weight:.0%}" for weight, word in most))
            table.add_row(name, _marked(explanation, name) if console.color_system else listed)
        console.print(table, "")


def _marked(explanation: Explanation, attention: str | None) -> Text:
    marked = Text()
    for text, _, share in explanation.stretches(attention):
        colour = ATTENTION if attention else IN_FAVOUR if share > 0 else AGAINST
        red, green, blue = (round(255 - (255 - part) * abs(share)) for part in colour)
        marked.append(plain(text), f"black on rgb({red},{green},{blue})" if abs(share) >= 0.1 else "")
    return marked


def print_table(left: Sequence[str], right: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Prints `rows` under the headings `left` and `right`, which name the alignment of their columns.

    Lines break only between words. A table that is then still too wide for the terminal runs past its edge.
    """
    table, cells = Table(box=None, pad_edge=False), [list(map(plain, row)) for row in rows]
    widths = []
    for place, column in enumerate(zip([*left, *right], *cells, strict=True)):
        widths.append(max((cell_len(word) for cell in column for word in cell.split()), default=0))
        table.add_column(column[0], justify="left" if place < len(left) else "right", min_width=widths[-1])
    for row in cells:
        table.add_row(*map(Text, row))
    console = Console(highlight=False)
    console.width = max(console.width, sum(widths) + COLUMN_GAP * len(widths))
    console.print(table, "", crop=False)


def _percents(*shares: float) -> list[str]:
    return [f"{share:.1%}" for share in shares]


def plain(value: Any) -> str:
    """The value as text, with its control characters escaped, since they could drive the terminal."""
    return "".join(" " if c.isspace() else c if c.isprintable() else repr(c)[1:-1] for c in str(value))
