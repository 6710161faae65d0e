"""Learning from the training texts what is normal for them, and so what is boilerplate."""

import dataclasses

import numpy as np

from keras_mvn.layers.ngram_branch import NgramBranch
from keras_mvn.models.boilerplate import Boilerplate, BoilerplateSettings, KnownPairs
from keras_mvn.text.normalization import as_strings
from keras_mvn.training.corpus import Corpus, Texts
from keras_mvn.training.job import Job

COUNTED_TOKENS = 4_000_000
TRIED_TEXTS = 2000
LONG_QUANTILE, UNUSUAL_QUANTILE = 0.9, 0.99
# The n-gram branch keeps the pairs of two texts, so a new text would know only those that two others have.
TEXTS_FOR_A_KNOWN_PAIR = 3
LEAST_SPREAD = 0.3
# The threshold is lowered until no more than this fraction of the training texts' own tokens would be dropped.
MOST_DROPPED = 0.01
# Long documents in paragraphs are read whole: a footer is a small part of them, and judging each block is slow.
DOCUMENT_TOKENS, DOCUMENT_FRACTION = 100, 0.4


def boilerplate_settings(job: Job, ngrams: NgramBranch | None) -> BoilerplateSettings | None:
    """How the model of `job` tells boilerplate, or None if it should drop nothing. A continued model keeps its way."""
    if job.start is not None:
        earlier = job.start.model.boilerplate
        return earlier and earlier.settings
    if ngrams is None or job.corpus.tokenizer.rules.markup is None:
        return None
    rows = job.rows.training_and_held_out if job.refits else job.rows.training
    real = rows[job.rows.is_real[rows]]  # A model made from the labels' names alone has none.
    return learn_boilerplate(job.rows.texts, job.corpus, real, ngrams.keys) if len(real) else None


def learn_boilerplate(texts: Texts, corpus: Corpus, rows: np.ndarray, keys: np.ndarray) -> BoilerplateSettings | None:
    """The settings for a model that trained on `rows` and has the n-gram `keys`, or None if it should drop nothing."""
    tried = rows[:: len(rows) // TRIED_TEXTS + 1]
    sample = texts.at(tried)
    most_characters = int(np.quantile(list(map(len, sample)), UNUSUAL_QUANTILE))
    settings = dataclasses.replace(text_statistics(corpus, rows, keys), most_characters=most_characters)
    layer = Boilerplate(corpus.tokenizer, keys, settings)
    blocks, by_sentence = layer.blocks(as_strings(sample))
    if np.mean((blocks.counts().numpy() > 1) & (corpus.lengths[tried] > DOCUMENT_TOKENS)) > DOCUMENT_FRACTION:
        return None
    inputs = layer.inputs(blocks)
    odds, grid = layer.log_odds(**inputs, by_sentence=by_sentence).numpy(), inputs["grid"].numpy()
    at_risk = (grid > 0) & (odds < odds.max(axis=1, keepdims=True))
    order = np.argsort(odds[at_risk])
    dropped = inputs["lengths"].numpy()[grid[at_risk] - 1][order].cumsum()
    threshold = float(odds[at_risk][order][dropped > MOST_DROPPED * corpus.lengths[tried].sum()].min(initial=0))
    return dataclasses.replace(settings, threshold=threshold)


def text_statistics(corpus: Corpus, rows: np.ndarray, keys: np.ndarray) -> BoilerplateSettings:
    """How long the texts of `rows` are, and how many pairs of a new text like them are among the `keys`."""
    rows = rows[:: corpus.lengths[rows].sum() // COUNTED_TOKENS + 1]
    lengths, pairs = corpus.lengths[rows].astype(np.int32), KnownPairs(keys, corpus.tokenizer.get_vocabulary())
    ids = np.insert(corpus.joined(rows), lengths.cumsum() - lengths, 0)
    slots = pairs.slots(ids).numpy()
    trusted = (np.bincount(slots)[slots] >= TEXTS_FOR_A_KNOWN_PAIR).astype(np.int32)
    known, words = (counts.numpy() for counts in pairs.count(ids, lengths, trusted))
    fraction = known.sum() / max(words.sum(), 1)
    spread = np.sqrt(np.mean((known - fraction * words) ** 2 / words.clip(min=1)))
    long_text = np.quantile(words, LONG_QUANTILE)
    return BoilerplateSettings(float(fraction), max(float(spread), LEAST_SPREAD), max(float(long_text), 1.0))
