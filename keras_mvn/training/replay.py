"""Keeps a model from forgetting when its earlier rows are not at hand: it labels texts made of its own n-grams."""

import logging
from dataclasses import replace

import numpy as np
import tensorflow as tf

from keras_mvn.data.labels import class_positions
from keras_mvn.errors import InputError
from keras_mvn.export.graph.folded import fold
from keras_mvn.layers import NgramBranch
from keras_mvn.text.normalization import CONTINUATION, PLACEHOLDER, RESERVED_TOKENS
from keras_mvn.training.blend import to_probabilities
from keras_mvn.training.corpus import IDS, Corpus
from keras_mvn.training.training_data import TrainingData

logger = logging.getLogger(__name__)

# With this share of the earlier texts present, they keep the model in place by themselves.
ENOUGH_PRESENT = 0.9
FEWEST_TEXTS, MOST_TEXTS, MOST_TOKENS = 2000, 20_000, 2_000_000
# However few the real rows are, they get this share of the weight, as far as `HEAVIEST_ROW` allows.
REAL_SHARE, HEAVIEST_ROW = 0.1, 20
# How strongly a walk prefers the n-grams that speak for its class.
PULL = 2.0


def with_replay(data: TrainingData, seed: int) -> TrainingData:
    """`data`, with invented rows if it lacks much of what its `start` trained on."""
    assert data.start is not None
    model, earlier = data.start.model, data.start.report.fingerprints
    places = class_positions(data.start.classes, data.classes)
    missing = int((~np.isin(earlier, data.fingerprints.astype(earlier.dtype))).sum())
    if missing <= (1 - ENOUGH_PRESENT) * len(earlier) and data.targets.getnnz(axis=0)[places].all():
        return data
    lack = f"The data lacks {missing:,} of the {len(earlier):,} texts that the model trained on, or some of its labels"
    if model.ngrams is None or model.network.transformer is not None:
        raise InputError(f"{lack}. With an encoder, or without n-grams, it would forget them. Add the earlier rows.")
    logger.warning("%s. It rehearses what it knew on made-up texts; the earlier rows would do better.", lack)

    random = np.random.default_rng(seed)
    lengths = random.choice(data.corpus.lengths[data.training_rows], np.clip(2 * missing, FEWEST_TEXTS, MOST_TEXTS))
    lengths = np.ceil(lengths * random.uniform(0.5, 1.5, len(lengths))).astype(int)
    texts = invent_texts(
        model.ngrams, model.tokenizer.get_vocabulary(), lengths[lengths.cumsum() <= MOST_TOKENS], random
    )
    logits = tf.function(fold(model.network).logits, input_signature=[IDS], autograph=False)

    def teach(texts: list[str]) -> np.ndarray:
        """The network's own answers, so that it stays as it was. The n-gram branch is held to its own in turn."""
        own = Corpus(model.tokenizer, [texts]).map_rows(logits, np.arange(len(texts)))
        probabilities = np.zeros((len(texts), data.num_classes), np.float32)
        probabilities[:, places] = to_probabilities(own, data.multi_label)
        return probabilities

    boost = np.clip(REAL_SHARE * len(texts) / len(data.training_rows), 1, HEAVIEST_ROW)
    return replace(data, weights=data.weights * np.float32(boost), replays=True).taught([texts], teach, invented=True)


def invent_texts(
    branch: NgramBranch, vocabulary: list[str], lengths: np.ndarray, random: np.random.Generator
) -> list[str]:
    """Random walks along the known token pairs, drawn towards each class in turn."""
    before, after = np.divmod(branch.keys, 2**32)  # `before` is 0 for a lone token, 1 at the start, and else an id + 1.
    table = branch.table.numpy()[1:]
    evidence = (table[:, :-1] - table[:, :-1].mean(axis=1, keepdims=True)) / np.sqrt(table[:, -1:].clip(min=1e-6))
    is_token = before == 0
    token_row = np.zeros(len(vocabulary), int)
    token_row[after[is_token]] = np.flatnonzero(is_token)
    evidence[~is_token] += evidence[token_row[after[~is_token]]]
    # A token that is in many pairs is a common one. Tokens that are in none were rare, or never met.
    commonness = np.sqrt(np.bincount(after[~is_token], minlength=len(vocabulary))[after] + 0.01)
    bounds = np.searchsorted(before, np.arange(len(vocabulary) + 2))

    texts = []
    for label in range(branch.num_classes):
        own = lengths[label :: branch.num_classes]
        strength = evidence[:, label] / max(evidence[:, label].max(), 1e-6)
        totals = np.append(0, np.cumsum(commonness * (0.02 + strength.clip(min=0)) ** PULL, dtype=np.float64))
        state, steps = np.ones(len(own), int), []
        for _ in range(own.max(initial=0)):
            # A walk goes on from any token at a dead end, and now and then anyway.
            state[(bounds[state] == bounds[state + 1]) | (random.random(len(own)) < 0.15)] = 0
            drawn = random.uniform(totals[bounds[state]], totals[bounds[state + 1]])
            steps.append(after[np.searchsorted(totals[1:-1], drawn, "right")])
            state = steps[-1] + 1
        texts += [_spell(ids[:length], vocabulary) for ids, length in zip(np.transpose(steps), own, strict=True)]
    return texts


def _spell(ids: np.ndarray, vocabulary: list[str]) -> str:
    tokens = (
        "0000000" if vocabulary[i] == PLACEHOLDER else vocabulary[i] for i in ids if i >= len(RESERVED_TOKENS) - 1
    )
    return " ".join(tokens).replace(f" {CONTINUATION}", "").removeprefix(CONTINUATION)
