"""Keeps a model from forgetting when its earlier rows are not at hand: it labels texts made of its own n-grams."""

import logging
from dataclasses import replace

import numpy as np
import tensorflow as tf

from keras_mvn.data.labels import class_positions
from keras_mvn.data.limits import MANY_CLASSES
from keras_mvn.errors import InputError
from keras_mvn.export.graph.folded import fold
from keras_mvn.layers import NgramBranch
from keras_mvn.layers.ngram_keys import START, is_pair, unpack
from keras_mvn.layers.sparse_ngram_branch import SparseNgramBranch
from keras_mvn.text.normalization import CONTINUATION, PLACEHOLDER, RESERVED_TOKENS
from keras_mvn.training.blend import to_probabilities
from keras_mvn.training.corpus import IDS, Corpus
from keras_mvn.training.job import Job
from keras_mvn.training.rows import Origin

logger = logging.getLogger(__name__)

# With this fraction of the earlier texts present, they keep the model in place by themselves.
ENOUGH_PRESENT = 0.9
FEWEST_TEXTS, MOST_TEXTS, MOST_TOKENS = 2000, 20_000, 2_000_000
# However few the real rows are, they get this fraction of the weight, as far as `HEAVIEST_ROW` allows.
REAL_FRACTION, HEAVIEST_ROW = 0.1, 20
# How strongly a random walk prefers the n-grams that speak for its class, and how often it jumps to any token.
PULL, JUMP_CHANCE = 2.0, 0.15
ANY_TOKEN = -1  # The first id that `unpack` gives a single token's key.


def with_rehearsal(job: Job) -> Job:
    """The job, with generated rows if it lacks much of what its `start` trained on."""
    assert job.start is not None
    rows, model, earlier = job.rows, job.start.model, job.start.report.fingerprints
    places, labelled = class_positions(job.start.classes, rows.classes), rows.of_origin(rows.training, Origin.LABELLED)
    missing = int((~np.isin(earlier, rows.fingerprints.astype(earlier.dtype))).sum())
    if missing > (1 - ENOUGH_PRESENT) * len(earlier):
        lack = f"This data has only {len(earlier) - missing:,} of the {len(earlier):,} texts that the model trained on."
    elif not rows.targets[labelled].getnnz(axis=0)[places].all():
        lack = "This data has no rows for some of the model's labels."
    else:
        return job
    if model.ngrams is None or isinstance(model.ngrams, SparseNgramBranch) or job.tuned_encoder or job.reader.is_slow:
        raise InputError(
            f"{lack} With a fine-tuned encoder, over {MANY_CLASSES:,} classes or no n-grams, it would forget. "
            "Add the earlier rows."
        )
    logger.warning(
        "%s So that it does not forget the rest, it also trains on texts that it generates and labels itself. "
        "Adding the earlier rows would give a more accurate model.",
        lack,
    )

    random = np.random.default_rng(job.settings.seed)
    lengths = random.choice(job.corpus.lengths[labelled], np.clip(2 * missing, FEWEST_TEXTS, MOST_TEXTS))
    lengths = np.ceil(lengths * random.uniform(0.5, 1.5, len(lengths))).astype(int)
    lengths = lengths[lengths.cumsum() <= MOST_TOKENS]
    texts = generate_texts(model.ngrams, model.tokenizer.get_vocabulary(), lengths, random)
    logits = tf.function(fold(model.network).logits, input_signature=[IDS], autograph=False)

    def own_answers(texts: list[str]) -> np.ndarray:
        """Those of the network alone, so that it stays as it was. The other branches are held to their own."""
        own = Corpus(model.tokenizer, [texts]).map_rows(logits, np.arange(len(texts)))
        probabilities = np.zeros((len(texts), rows.num_classes), np.float32)
        probabilities[:, places] = to_probabilities(own, rows.multi_label)
        return probabilities

    boost = np.float32(np.clip(REAL_FRACTION * len(texts) / len(labelled), 1, HEAVIEST_ROW))
    boosted = replace(rows, weights=rows.weights * boost, training=labelled)
    return replace(job, rows=boosted.with_synthetic([texts], own_answers, Origin.GENERATED))


def generate_texts(
    branch: NgramBranch, vocabulary: list[str], lengths: np.ndarray, random: np.random.Generator
) -> list[str]:
    """Random walks along the known token pairs, drawn towards each class in turn."""
    before, after = unpack(branch.keys)
    table = branch.table.numpy()[1:]
    evidence = (table[:, :-1] - table[:, :-1].mean(axis=1, keepdims=True)) / np.sqrt(table[:, -1:].clip(min=1e-6))
    is_token = ~is_pair(branch.keys)
    token_row = np.zeros(len(vocabulary), int)
    token_row[after[is_token]] = np.flatnonzero(is_token)
    evidence[~is_token] += evidence[token_row[after[~is_token]]]
    # A token that is in many pairs is a common one. Tokens that are in none were rare, or never met.
    commonness = np.sqrt(np.bincount(after[~is_token], minlength=len(vocabulary))[after] + 0.01)
    # The keys that can follow each id are adjacent. The last entries, at index `ANY_TOKEN`, are the single tokens.
    firsts, ends = (np.searchsorted(before, [*range(len(vocabulary)), ANY_TOKEN], side) for side in ("left", "right"))

    texts = []
    for label in range(branch.num_classes):
        own = lengths[label :: branch.num_classes]
        strength = evidence[:, label] / max(evidence[:, label].max(), 1e-6)
        totals = np.append(0, np.cumsum(commonness * (0.02 + strength.clip(min=0)) ** PULL, dtype=np.float64))
        state, steps = np.full(len(own), START), []
        for _ in range(own.max(initial=0)):
            # A walk goes on from any token at a dead end, and now and then anyway.
            state[(firsts[state] == ends[state]) | (random.random(len(own)) < JUMP_CHANCE)] = ANY_TOKEN
            drawn = random.uniform(totals[firsts[state]], totals[ends[state]])
            steps.append(after[np.searchsorted(totals[1:-1], drawn, "right")])
            state = steps[-1].copy()
        texts += [_spell(ids[:length], vocabulary) for ids, length in zip(np.transpose(steps), own, strict=True)]
    return texts


def _spell(ids: np.ndarray, vocabulary: list[str]) -> str:
    tokens = (
        "0000000" if vocabulary[i] == PLACEHOLDER else vocabulary[i] for i in ids if i >= len(RESERVED_TOKENS) - 1
    )
    return " ".join(tokens).replace(f" {CONTINUATION}", "").removeprefix(CONTINUATION)
