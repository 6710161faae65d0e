"""A signed score for each word, from what the model says without it. The SavedModel's graph gives the same scores."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

# A text with more words than this has neighbouring words deleted together, so the cost grows only with its length.
MOST_DELETIONS = 256
# The encoder stage is far slower, so all the shortened copies of a text hold about this many words between them.
ENCODER_WORDS_PER_TEXT = 4096
LEAST_ENCODER_DELETIONS = 8
# Added to every word's effect, in both directions, so that rounding noise is never scaled up into a reason.
LEAST_EFFECT = 1e-3
# No tokeniser reads further than this, so the copies need be no longer.
EXPLAINED_CHARACTERS = 2**20
CHARACTERS_AT_ONCE, CHARACTERS_PER_COPY = 2_000_000, 500
SPACES = " \t"  # Not line breaks, by which a model tells the message from its boilerplate.

Spans = list[tuple[int, int]]


def log_odds(probabilities: np.ndarray, labels: np.ndarray, multi_label: bool) -> np.ndarray:
    """The log-odds of one label in each row."""
    is_label = labels[:, None] == np.arange(probabilities.shape[1])
    own = probabilities[is_label]
    # Near certainty, the sum of the other probabilities keeps digits that 1 - p has lost.
    rest = np.maximum(1 - own, 1e-7) if multi_label else probabilities.sum(axis=1, where=~is_label)
    return np.log(own + 1e-30) - np.log(rest + 1e-30)


def deletion_effects(
    texts: Sequence[str],
    spans: Sequence[Spans],
    whole: np.ndarray,
    log_odds_of: Callable[[list[str], np.ndarray], np.ndarray],
    by_encoder: bool,
) -> list[np.ndarray]:
    """For each text, how far the log-odds fall without each word.

    Args:
        texts: The texts.
        spans: Each text's words.
        whole: Each whole text's log-odds.
        log_odds_of: Scores shortened copies, given the position of the text that each came from.
        by_encoder: Whether `log_odds_of` runs the encoder stage.
    """
    groups = [_deletion_of_each_word(len(words), by_encoder) for words in spans]
    rows: list[int] = []
    copies: list[str] = []
    drops, characters = [], 0

    def score_copies() -> None:
        drops.append(whole[rows] - log_odds_of(copies, np.array(rows, int)))

    for row, text in enumerate(texts):
        for copy in _shortened(text, spans[row], groups[row].tolist()):
            rows.append(row)
            copies.append(copy)
            if (characters := characters + len(copy) + CHARACTERS_PER_COPY) > CHARACTERS_AT_ONCE:
                score_copies()
                rows, copies, characters = [], [], 0
    score_copies()
    sizes = list(map(np.bincount, groups))
    by_text = np.split(np.concatenate(drops), np.cumsum(list(map(len, sizes)))[:-1])
    return [(drop / size)[group] for drop, size, group in zip(by_text, sizes, groups, strict=False)]


def adding_up(effects: np.ndarray, total: float) -> np.ndarray:
    """Scales a text's effects so that they add up to `total`, which they miss because words overlap in what they say.

    Those in favour are multiplied, and those against divided, by the one factor that closes the gap.
    """
    if not len(effects):
        return effects
    in_favour, against = (np.maximum(sign * effects, 0) + LEAST_EFFECT for sign in (1, -1))
    root = np.sqrt(total**2 + 4 * in_favour.sum() * against.sum())
    return in_favour * (root + total) / (2 * in_favour.sum()) - against * (root - total) / (2 * against.sum())


def _deletion_of_each_word(words: int, by_encoder: bool) -> np.ndarray:
    """Numbers the deletions. Neighbouring words with the same number are deleted together."""
    most = max(ENCODER_WORDS_PER_TEXT // max(words, 1), LEAST_ENCODER_DELETIONS) if by_encoder else MOST_DELETIONS
    return np.arange(words) * min(words, most) // max(words, 1)


def _shortened(text: str, spans: Spans, deletions: list[int]) -> Iterator[str]:
    """For each deletion, the text with one space in the place of its words. Some encoders read doubled spaces."""
    starts = dict(zip(deletions[::-1], (start for start, _ in spans[::-1]), strict=True))
    for deletion, end in dict(zip(deletions, (end for _, end in spans), strict=True)).items():
        yield f"{text[: starts[deletion]].strip(SPACES)} {text[end:].strip(SPACES)}".strip(SPACES)
