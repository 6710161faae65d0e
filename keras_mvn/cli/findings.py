"""What the training commands print."""

import logging
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING

import numpy as np

from keras_mvn.cli.printing import plain, print_table
from keras_mvn.data import Examples, FileExamples
from keras_mvn.fitted import FittedClassifier

if TYPE_CHECKING:
    from keras_mvn.workflows.auditing import Audit
    from keras_mvn.workflows.search.folder import SearchFolder

logger = logging.getLogger(__name__)

LISTED = 10
# Enough text to time each stage within about a second.
CHARACTERS_TO_TIME = {"fast": 500_000, "full": 15_000}


def say_classes(examples: Examples) -> None:
    """Names the largest and the smallest classes with their rows, so that a wrong label column shows at once."""
    named = [f"{plain(label)} ({rows:,})" for label, rows in Counter(examples.class_counts()).most_common() if rows]
    shown = named if len(named) <= 2 * LISTED else [*named[:LISTED], "...", *named[-LISTED:]]
    logger.info("%d classes: %s.", len(named), ", ".join(shown))


def print_efforts(model: Path, examples: Examples) -> None:
    """Times the saved model on some of its training texts."""
    classifier, texts = FittedClassifier.load(model), next(examples.text_chunks())
    efforts, ends = classifier.report_.efforts, np.cumsum(list(map(len, texts)))

    def seconds_a_text(effort: str) -> float:
        sample = texts[: np.searchsorted(ends, CHARACTERS_TO_TIME[effort]) + 1]
        classifier.predict_proba(sample[:1], effort=effort)  # type: ignore[arg-type]  # The first call loads the stage.
        started = time.perf_counter()
        classifier.predict_proba(sample, effort=effort)  # type: ignore[arg-type]
        return (time.perf_counter() - started) / len(sample)

    if len(efforts) > 1 and classifier.report_.validation_rows:
        # The model is surer of its own training texts than of new ones, so `auto` is worked out from the other two.
        fast, full = seconds_a_text("fast"), seconds_a_text("full")
        rows = (
            (
                effort + " (default)" * (effort == classifier.report_.effort),
                f"{scores.accuracy:.1%}",
                f"{scores.passed_on:.0%}",
                f"{float(f'{1 / (fast + scores.passed_on * (full - fast)):.2g}'):,.0f}",
            )
            for effort, scores in efforts.items()
        )
        print()
        print_table(["effort"], ["validation accuracy", "passed to the encoder", "texts a second"], rows)


def print_search(folder: SearchFolder) -> None:
    from keras_mvn.workflows.search.folder import BASE_TRIAL

    best, *others = folder.results()
    print(f"The best of {len(others) + 1} trials is:\n  {best}")
    for name, value in best.changes.items():
        print(f"    {name} = {value}")
    if best.number != BASE_TRIAL:
        print(f"It beat:\n  {folder.result(BASE_TRIAL)}")
    print(f"Saved {folder.model}, with its settings in {folder.settings} and all trials in {folder.table}.")


def print_audit(audit: Audit, examples: FileExamples) -> None:
    names = [f"{number} of {shard}" if shard else str(number) for number, shard, _ in examples.rows()]

    def together(rows: Sequence[int]) -> str:
        return " = ".join(names[row] for row in rows[:4]) + " = ..." * (len(rows) > 4)

    checks = {
        "Repeated texts": ("rows", list(map(together, audit.duplicates))),
        "Repeated texts with conflicting labels": ("rows", list(map(together, audit.conflicts))),
        "Tiny classes": ("labels", [f"{plain(label)} ({size})" for label, size in audit.tiny_classes.items()]),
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
        rows = (
            (names[s.position], s.label, s.suggested, shorten(text, 120)) for s, text in zip(worst, texts, strict=True)
        )
        print_table(["row", "label", "suggested", "text"], [], rows)
