"""Explanations: the word scores, with the network's attention laid over the same words."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np

from keras_mvn.explanation import Explanation, Word
from keras_mvn.runtime.predictor import Effort, Predictor, WordScores

TEXTS_AT_ONCE = 1024
# The kinds of attention that have a row for each label, in the order shown.
BY_LABEL = ("class_specific", "adversarial")


def explain(
    predictor: Predictor, texts: Sequence[str], classes: list[Any], label: int | None, effort: Effort | None
) -> Iterator[Explanation]:
    """Explains the label at position `label` of `classes`, or else each text's likeliest."""
    for start in range(0, len(texts), TEXTS_AT_ONCE):
        part = texts[start : start + TEXTS_AT_ONCE]
        found = predictor.score_words(part, label, effort)
        attention: dict[int, dict[str, list[float]]] = {}
        for passed_on in {each.passed_on for each in found}:
            rows = [row for row, each in enumerate(found) if each.passed_on == passed_on]
            by_word = _word_attention(predictor, [part[row] for row in rows], [found[row] for row in rows], passed_on)
            attention.update(zip(rows, by_word, strict=True))
        for row, (text, each) in enumerate(zip(part, found, strict=True)):
            scored = zip(each.spans, each.scores.tolist(), strict=True)
            words = [Word(text[first:end], first, end, score) for (first, end), score in scored]
            stage: Literal["fast", "encoder"] = "encoder" if each.passed_on else "fast"
            yield Explanation(text, classes[each.label], each.probability, each.baseline, words, attention[row], stage)


def _word_attention(
    predictor: Predictor, texts: list[str], found: list[WordScores], passed_on: bool
) -> Iterator[dict[str, list[float]]]:
    """For each text, each row of attention summed over each word's tokens."""
    by_token = predictor.token_attention(texts, passed_on)
    if passed_on and not any(by_token):  # A frozen encoder has no views, but the fast stage's are part of its answer.
        by_token, passed_on = predictor.token_attention(texts, False), False
    for kinds, counts, each in zip(by_token, _tokens_per_word(predictor, texts, found, passed_on), found, strict=True):
        rows = {f"view {number}": view for number, view in enumerate(kinds.get("view", ()), 1)}
        rows |= {kind.replace("_", "-"): kinds[kind][each.label] for kind in BY_LABEL if kind in kinds}
        edges = np.concatenate([[0], counts.cumsum()])
        yield {name: _sums_between(weights, edges) for name, weights in rows.items()}


def _tokens_per_word(
    predictor: Predictor, texts: list[str], found: list[WordScores], passed_on: bool
) -> list[np.ndarray]:
    """How many tokens each word adds to the word before it. Alone, a word might be cut into other pieces."""
    pairs, firsts = [], []
    for text, each in zip(texts, found, strict=True):
        ends = [0, 0, *(end for _, end in each.spans)]
        for start, middle, end in zip(ends, ends[1:], ends[2:], strict=False):
            pairs.append(text[start:end])
            firsts.append(text[start:middle])
    added = predictor.count_tokens(pairs, passed_on) - predictor.count_tokens(firsts, passed_on)
    return np.split(added.clip(min=0), np.cumsum([len(each.spans) for each in found])[:-1])


def _sums_between(weights: np.ndarray, edges: np.ndarray) -> list[float]:
    running = np.concatenate([[0], weights.cumsum(dtype=float)])
    return np.diff(running[edges.clip(max=len(weights))]).round(6).tolist()
