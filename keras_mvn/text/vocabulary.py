"""Choosing a vocabulary from the training texts and any pretrained tokens."""

from collections.abc import Sequence

from keras_mvn.text.normalization import CONTINUATION
from keras_mvn.text.survey import Survey, survey_texts

# A word that only one text has may identify it, and teaches nothing about other texts.
MIN_TEXTS = 2
# Pretrained pieces spell a rarer word well enough, and share what they learn with its kin.
MIN_COUNT_BESIDE_PIECES = 5
MAX_WORD_LENGTH = 32
MAX_TOKENS = 52_000
LONGEST_TEXT = 4096


def common_words(survey: Survey, min_count: int = 1) -> list[str]:
    """The words that may enter a vocabulary, commonest first."""
    words = [
        word
        for word, texts in survey.texts_with.items()
        if texts >= MIN_TEXTS and survey.occurrences[word] >= min_count and len(word) <= MAX_WORD_LENGTH
    ]
    return sorted(words, key=lambda word: (-survey.texts_with[word], word))


def choose_vocabulary(
    survey: Survey, pretrained: Sequence[str] = (), pieces: bool = True, min_count: int | None = None
) -> list[str]:
    """With `pieces`, every character of the texts is a token too, so that any of their words can be spelled."""
    if min_count is None:
        has_pieces = pieces and any(token.startswith(CONTINUATION) for token in pretrained)
        min_count = MIN_COUNT_BESIDE_PIECES if has_pieces else 1
    if pieces:
        first = sorted({character for word in survey.texts_with for character in word})
        later = sorted({character for word in survey.texts_with for character in word[1:]})
        tokens = [*first, *(CONTINUATION + character for character in later), *pretrained]
    else:
        tokens = [token for token in pretrained if not token.startswith(CONTINUATION)]
    return list(dict.fromkeys([*tokens, *common_words(survey, min_count)]))[:MAX_TOKENS]


def learn_vocabulary(texts: Sequence[str], pieces: bool = True, min_count: int = 1) -> list[str]:
    """A vocabulary for `Tokenizer`: the words of at least two texts and, with `pieces`, all characters.

    >>> learn_vocabulary(["late parcel", "Late refund"], pieces=False)
    ['late']
    """
    return choose_vocabulary(survey_texts([list(texts)], LONGEST_TEXT), pieces=pieces, min_count=min_count)
