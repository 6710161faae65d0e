"""A signed score for each word, from what the whole model says without it. `runtime.word_scores` does the same."""

from typing import NamedTuple

import tensorflow as tf

from keras_mvn.export.graph.grouping import map_groups
from keras_mvn.export.graph.serving_graph import FAST, FULL, ServingGraph
from keras_mvn.layers.common import Tensor
from keras_mvn.runtime import word_scores as rules
from keras_mvn.text.normalization import well_formed

BYTES_AT_ONCE, BYTES_PER_TEXT = 1_000_000, 200


class BatchWordScores(NamedTuple):
    """A text's `scores` add up to the log-odds of its label, less the `baseline` log-odds of an empty text.

    `counts` gives each text's number of words, and the fields after it hold all texts' words end to end.
    """

    labels: Tensor
    probabilities: Tensor
    baselines: Tensor
    passed_on: Tensor
    counts: Tensor
    words: Tensor
    starts: Tensor  # In bytes.
    ends: Tensor
    scores: Tensor


def score_words(graph: ServingGraph, texts: Tensor, label: Tensor, effort: Tensor | None = None) -> BatchWordScores:
    """Explains the class numbered `label` or, if that is -1, each text's likeliest, by the stage that answers."""
    answers = graph.answer(texts, effort)
    probabilities, passed_on = answers.probabilities, answers.passed_on
    labels = tf.where(label < 0, tf.argmax(probabilities, axis=1, output_type=tf.int32), label)
    whole, efforts = _log_odds(probabilities, labels, graph.multi_label), tf.where(passed_on, FULL, FAST)
    stages, stage_of_text = tf.unique(efforts)
    empty = graph.traced(tf.fill(tf.shape(stages), ""), stages).probabilities
    baselines = _log_odds(tf.gather(empty, stage_of_text), labels, graph.multi_label)

    texts = tf.strings.substr(well_formed(texts), 0, rules.EXPLAINED_CHARACTERS, unit="UTF8_CHAR")
    words = graph.tokenizer.find_words(texts)
    counts, text_of_word, starts, ends = words.counts(), words.rows(), words.starts, words.ends

    by_encoder = tf.maximum(rules.ENCODER_WORDS_PER_TEXT // tf.maximum(counts, 1), rules.LEAST_ENCODER_DELETIONS)
    deletions = tf.minimum(
        counts, tf.where(passed_on | graph.starts_with_transformer, by_encoder, rules.MOST_DELETIONS)
    )
    first, own, length = (tf.gather(x, text_of_word) for x in (tf.cumsum(deletions, exclusive=True), deletions, counts))
    deletion_of_word = first + words.places() * own // length
    sources = tf.math.segment_min(text_of_word, deletion_of_word)
    spans = tf.math.segment_min(starts, deletion_of_word), tf.math.segment_max(ends, deletion_of_word)
    drops = tf.gather(whole, sources) - _log_odds_without(graph, texts, labels, efforts, sources, *spans)
    effects = tf.gather(
        drops / tf.math.segment_sum(tf.ones_like(starts, tf.float32), deletion_of_word), deletion_of_word
    )

    scores = _adding_up(effects, text_of_word, whole - baselines)
    chosen = tf.gather(probabilities, labels, batch_dims=1)
    return BatchWordScores(labels, chosen, baselines, passed_on, counts, words.values, starts, ends, scores)


def _log_odds(probabilities: Tensor, labels: Tensor, multi_label: bool) -> Tensor:
    is_label = tf.one_hot(labels, tf.shape(probabilities)[1])
    own = tf.reduce_sum(probabilities * is_label, axis=1)
    # Near certainty, the sum of the others keeps digits that 1 - p has lost.
    rest = tf.maximum(1 - own, 1e-7) if multi_label else tf.reduce_sum(probabilities * (1 - is_label), axis=1)
    return tf.math.log(own + 1e-30) - tf.math.log(rest + 1e-30)


def _log_odds_without(
    graph: ServingGraph, texts: Tensor, labels: Tensor, efforts: Tensor, sources: Tensor, starts: Tensor, ends: Tensor
) -> Tensor:
    """For each span, the log-odds of its source text with a space in its place."""

    def run(start: Tensor, end: Tensor) -> list[Tensor]:
        copies = tf.gather(texts, sources[start:end])
        heads = tf.strings.substr(copies, tf.zeros_like(starts[start:end]), starts[start:end])
        tails = tf.strings.substr(copies, ends[start:end], -tf.ones_like(ends[start:end]))
        # Some encoders read the spaces, so none is left doubled.
        shorter = _strip(tf.strings.join([_strip(heads), _strip(tails)], " "))
        probabilities = graph.traced(shorter, tf.gather(efforts, sources[start:end])).probabilities
        return [_log_odds(probabilities, tf.gather(labels, sources[start:end]), graph.multi_label)]

    costs = tf.cast(tf.gather(tf.strings.length(texts), sources), tf.int64) + BYTES_PER_TEXT + graph.num_classes
    spent = tf.cumsum(costs, exclusive=True)

    def size_from(start: Tensor) -> Tensor:
        return tf.searchsorted(spent, [spent[start] + BYTES_AT_ONCE])[0] - start

    return map_groups(run, tf.size(sources), size_from, [tf.TensorSpec([None])])[0]


def _strip(texts: Tensor) -> Tensor:
    spaces = f"[{rules.SPACES}]+"
    return tf.strings.regex_replace(tf.strings.regex_replace(texts, f"^{spaces}", ""), f"{spaces}$", "")


def _adding_up(effects: Tensor, text_of_word: Tensor, totals: Tensor) -> Tensor:
    """Words overlap in what they say, so their effects miss the total.

    Those in favour are multiplied, and those against divided, by the one factor that closes the gap.
    """
    parts = [tf.nn.relu(sign * effects) + rules.LEAST_EFFECT for sign in (1, -1)]
    sums = [tf.math.unsorted_segment_sum(part, text_of_word, tf.size(totals)) for part in parts]
    root = tf.sqrt(tf.square(totals) + 4 * sums[0] * sums[1])
    in_favour, against = (
        part * tf.gather(tf.math.divide_no_nan((root + sign * totals) / 2, total), text_of_word)
        for sign, part, total in zip((1, -1), parts, sums, strict=True)
    )
    return in_favour - against
