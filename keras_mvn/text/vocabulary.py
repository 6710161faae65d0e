"""Choosing a vocabulary from the training texts and any pretrained tokens."""

from collections.abc import Sequence

from keras_mvn.text.normalization import CONTINUATION, UNKNOWN, as_strings, word_piece_op
from keras_mvn.text.survey import Survey, survey_list

# A word that only one text has may identify it, and teaches nothing about other texts.
MIN_TEXTS = 2
# A rarer word does better in pretrained pieces, which related words have too, unless the pieces are single letters.
MIN_COUNT_IF_WELL_SPELLED = 20
WELL_SPELLED = 1.5  # Characters for each piece.
MAX_WORD_LENGTH = 32
MAX_TOKENS = 52_000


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
    words = common_words(survey, min_count or 1)
    if not pieces:
        tokens = [token for token in pretrained if not token.startswith(CONTINUATION)]
    else:
        first = sorted({character for word in survey.texts_with for character in word})
        later = sorted({character for word in survey.texts_with for character in word[1:]})
        tokens = list(dict.fromkeys([*first, *(CONTINUATION + character for character in later), *pretrained]))
        if min_count is None and any(token.startswith(CONTINUATION) for token in pretrained):
            counts = word_piece_op([UNKNOWN, *tokens]).tokenize(as_strings(words)).row_lengths().numpy()
            words = [
                word
                for word, count in zip(words, counts, strict=True)
                if len(word) < WELL_SPELLED * count or survey.occurrences[word] >= MIN_COUNT_IF_WELL_SPELLED
            ]
    return list(dict.fromkeys([*tokens, *words]))[:MAX_TOKENS]


def learn_vocabulary(texts: Sequence[str], pieces: bool = True, min_count: int = 1) -> list[str]:
    """A vocabulary for `Tokenizer`: the words of at least two texts and, with `pieces`, all characters.

    >>> learn_vocabulary(["late parcel", "Late refund"], pieces=False)
    ['late']
    """
    return choose_vocabulary(survey_list(texts), pieces=pieces, min_count=min_count)
