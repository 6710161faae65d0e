"""Results as a terminal shows them."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from keras_mvn.data import FileExamples
from keras_mvn.explanation import Explanation
from keras_mvn.workflows.auditing import Audit
from keras_mvn.workflows.search.folder import BASE_TRIAL, SearchFolder

if TYPE_CHECKING:
    from keras_mvn.evaluation import Comparison, Evaluation

LISTED = 10
IN_FAVOUR, AGAINST, ATTENTION = (50, 140, 230), (240, 130, 40), (130, 100, 210)


def print_search(folder: SearchFolder) -> None:
    best, *others = folder.results()
    print(f"The best of {len(others) + 1} trials is:\n  {best}")
    for name, value in best.changes.items():
        print(f"    {name} = {value}")
    if best.number != BASE_TRIAL:
        print(f"It beat:\n  {folder.result(BASE_TRIAL)}")
    print(f"Saved {folder.model}, with its settings in {folder.settings} and all trials in {folder.table}.")


def print_evaluation(evaluation: "Evaluation", multi_label: bool, views: dict[Any, list[float]] | None) -> None:
    rows = ((c.label, c.rows, *_percents(c.precision, c.recall, c.f1)) for c in evaluation.classes)
    _print_table(["label"], ["rows", "precision", "recall", "F1"], rows)
    accuracy, macro, micro = _percents(evaluation.accuracy, evaluation.macro_f1, evaluation.micro_f1)
    first = f"Exactly right {accuracy}, micro F1 {micro}" if multi_label else f"Accuracy {accuracy}"
    print(
        f"{first}, macro F1 {macro}, on {evaluation.rows:,} rows. Calibration error {evaluation.calibration_error:.3f}."
    )
    if answered := evaluation.answered:
        rightly = "" if answered.precision is None else f", {answered.precision:.1%} of them rightly"
        print(f"It answers {answered.coverage:.1%} of these rows{rightly}.")
    if views:
        print("\nF1 of naive Bayes on each view alone:")
        names = [f"view {number}" for number, _ in enumerate(next(iter(views.values())), 1)]
        _print_table(["label"], names, ((label, *_percents(*scores)) for label, scores in views.items()))
    if evaluation.baseline:
        _print_comparison(evaluation.baseline)


def _print_comparison(comparison: "Comparison") -> None:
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
    _print_table(["label"], ["rows", "baseline", "now", "lost", "gained", ""], rows)
    print(
        "Significantly worse than the baseline." if comparison.worse else "Not significantly worse than the baseline."
    )


def print_explanations(explanations: Iterable[Explanation]) -> None:
    console = Console(highlight=False)
    for explanation in explanations:
        console.print(Text(f"{_plain(explanation.label)} {explanation.probability:.1%}", "bold"))
        table = Table.grid(padding=(0, 2))
        table.add_row("reasons", _marked(explanation, None))
        table.add_row("", Text("  ".join(f"{_plain(word.text)} {word.score:+.2f}" for word in explanation.strongest())))
        for name, weights in explanation.attention.items():
            most = sorted(zip(weights, (word.text for word in explanation.words), strict=True), reverse=True)[:3]
            listed = Text("  ".join(f"{_plain(word)} {weight:.0%}" for weight, word in most))
            table.add_row(name, _marked(explanation, name) if console.color_system else listed)
        console.print(table, "")


def _marked(explanation: Explanation, attention: str | None) -> Text:
    marked = Text()
    for text, _, share in explanation.stretches(attention):
        colour = ATTENTION if attention else IN_FAVOUR if share > 0 else AGAINST
        red, green, blue = (round(255 - (255 - part) * abs(share)) for part in colour)
        marked.append(_plain(text), f"black on rgb({red},{green},{blue})" if abs(share) >= 0.1 else "")
    return marked


def print_audit(audit: Audit, examples: FileExamples) -> None:
    names = [f"{number} of {shard}" if shard else str(number) for number, shard, _ in examples.rows()]

    def together(rows: Sequence[int]) -> str:
        return " = ".join(names[row] for row in rows[:4]) + " = ..." * (len(rows) > 4)

    checks = {
        "Repeated texts": ("rows", list(map(together, audit.duplicates))),
        "Repeated texts with conflicting labels": ("rows", list(map(together, audit.conflicts))),
        "Tiny classes": ("labels", [f"{_plain(label)} ({size})" for label, size in audit.tiny_classes.items()]),
        "Texts too long to read whole": ("rows", [names[row] for row in audit.cut]),
    }
    if audit.shared_with_test is not None:
        checks["Texts that the test data has too"] = "rows", [names[row] for row in audit.shared_with_test]
    for title, (kind, found) in checks.items():
        listed = f" ({kind} {', '.join(found[:LISTED])}{', ...' * (len(found) > LISTED)})" if found else ""
        print(f"{title}: {len(found):,}{listed}")
    print(f"Labels that a model of the other rows doubts: {len(audit.suspects):,} of {len(examples):,}\n")
    if worst := audit.suspects[:LISTED]:
        texts = examples.texts_at([suspect.position for suspect in worst])
        rows = ((names[s.position], s.label, s.suggested, text[:120]) for s, text in zip(worst, texts, strict=True))
        _print_table(["row", "label", "suggested", "text"], [], rows)


def _print_table(left: Sequence[str], right: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table = Table(box=None, pad_edge=False)
    for name in left:
        table.add_column(name, overflow="fold")
    for name in right:
        table.add_column(name, justify="right")
    for row in rows:
        table.add_row(*(Text(_plain(cell)) for cell in row))
    Console(highlight=False).print(table, "")


def _percents(*shares: float) -> list[str]:
    return [f"{share:.1%}" for share in shares]


def _plain(value: Any) -> str:
    """Control characters could drive the terminal."""
    return "".join(" " if c.isspace() else c if c.isprintable() else repr(c)[1:-1] for c in str(value))
