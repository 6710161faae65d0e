"""Choosing the frozen encoder for a run's language, classes and rows."""

import logging
import re
from collections.abc import Mapping, Sequence

from keras_mvn.models.encoders import FROZEN_WAY_OUT
from keras_mvn.text import hub

logger = logging.getLogger(__name__)

SAMPLED_CHARACTERS = 1000
WORD = re.compile(r"[^\W\d_]+")
# The English vocabulary lists words by frequency. The ids below this one hold its commonest 120 or so.
FIRST_UNCOMMON_ID = 2130
# In English prose about 90% of the letters are in words that the vocabulary has whole, and 40% of the words are among
# the commonest. In other languages it is about 25% and under 10%. English jargon falls short on the first alone.
FEW_WHOLE_WORDS, FEW_COMMON_WORDS = 0.5, 0.15
MANY_BADLY_SPELLED = 1 / 3
# Many classes are topics or intents, and with hardly any rows the labels' names decide. A model of sentence similarity
# does better at both. e5 does far better at tone and at the kind of a question, which tend to have few classes.
FEW_CLASSES, FEW_ROWS_PER_CLASS = 10, 2


def choose_encoder(texts: Sequence[str], num_classes: int, labelled_rows: int) -> str:
    """The hub name of the default frozen encoder for a sample of the training texts. A multilingual one is logged."""
    by_similarity = num_classes > FEW_CLASSES or labelled_rows < FEW_ROWS_PER_CLASS * num_classes
    english = hub.SIMILARITY_ENCODER if by_similarity else hub.ENGLISH_ENCODER
    _, tokens = hub.read_tokenizer(hub.locate(english, [hub.TOKENIZER], "encoder", FROZEN_WAY_OUT))
    share = badly_spelled_share(texts, {token: place for place, token in enumerate(tokens) if token.isascii()})
    if share < MANY_BADLY_SPELLED:
        return english
    message = "The English vocabulary spells %.0f%% of the texts badly, so the encoder is the multilingual %s."
    logger.info(message, 100 * share, hub.MULTILINGUAL_ENCODER)
    return hub.MULTILINGUAL_ENCODER


def badly_spelled_share(texts: Sequence[str], ids: Mapping[str, int]) -> float:
    """The share of the texts with letters that an English vocabulary, given by its `ids`, spells badly."""

    def is_badly_spelled(words: list[str]) -> bool:
        whole = sum(len(word) for word in words if word in ids) / sum(map(len, words))
        common = sum(len(word) > 1 and ids.get(word, FIRST_UNCOMMON_ID) < FIRST_UNCOMMON_ID for word in words)
        return whole < FEW_WHOLE_WORDS and common / len(words) < FEW_COMMON_WORDS

    verdicts = [is_badly_spelled(words) for text in texts if (words := WORD.findall(text[:SAMPLED_CHARACTERS].lower()))]
    return sum(verdicts) / max(len(verdicts), 1)
