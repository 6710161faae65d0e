"""Why a text got its label."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from keras_mvn.data.atomic import check_writable
from keras_mvn.pages import render, write_page


@dataclass(frozen=True, slots=True)
class Word:
    """`start` and `end` count characters of the text. A positive `score` speaks for the label."""

    text: str
    start: int
    end: int
    score: float


@dataclass(frozen=True)
class Explanation:
    """The words' scores add up to the log-odds of `probability`, less `baseline`, which is those of an empty text.

    `attention` weighs the words for each view, and for the label's class-specific and adversarial attention.
    `stage` is the stage of the model that answered the text, and so gave the scores. A frozen encoder has no
    attention of its own, so its texts show the fast stage's.
    """

    text: str
    label: Any
    probability: float
    baseline: float
    words: list[Word]
    attention: dict[str, list[float]]
    stage: Literal["fast", "encoder"] = "fast"

    def strongest(self, count: int = 5) -> list[Word]:
        """The words with the largest scores, for or against."""
        return sorted(self.words, key=lambda word: -abs(word.score))[:count]

    def stretches(self, attention: str | None = None) -> Iterator[tuple[str, float, float]]:
        """The whole text in parts, each with its score or weight, and that as a share of the largest."""
        values = self.attention[attention] if attention else [word.score for word in self.words]
        largest, done = max(map(abs, values), default=0) or 1, 0
        for word, value in zip(self.words, values, strict=True):
            yield self.text[done : word.start], 0, 0
            yield word.text, value, value / largest
            done = word.end
        yield self.text[done:], 0, 0

    def _repr_html_(self) -> str:
        return render("explanations.html", explanations=[self])


class Explanations(list[Explanation]):
    """A list that shows itself in a notebook. `save_html` refuses to replace any of `sources`."""

    def __init__(self, explanations: Iterable[Explanation] = (), sources: Sequence[Path] = ()) -> None:
        super().__init__(explanations)
        self._sources = sources

    def save_html(self, path: str | Path) -> None:
        """Writes one page that loads nothing else."""
        check_writable(path, self._sources)
        write_page(path, "explanations_page.html", explanations=self)

    def _repr_html_(self) -> str:
        return render("explanations.html", explanations=self)
