"""Explanations in Python: the word scores of the graph, with the network's attention laid over the same words."""

from collections.abc import Iterator
from itertools import accumulate

import numpy as np
import tensorflow as tf

from keras_mvn.explanation import Explanation, Word
from keras_mvn.inference.grouping import group_size
from keras_mvn.inference.predictor import Predictor
from keras_mvn.inference.word_scores import score_words
from keras_mvn.layers.common import Tensor
from keras_mvn.text.normalization import RESERVED_TOKENS, SENTENCE_END, as_strings

TEXTS_AT_ONCE = 4096


class Explainer:
    def __init__(self, predictor: Predictor, classes: np.ndarray) -> None:
        self._model, self._classes = predictor.model, classes.tolist()
        texts, labels = tf.TensorSpec([None], tf.string), tf.TensorSpec([None], tf.int32)
        self._score = tf.function(
            lambda texts, label: score_words(predictor, texts, label),
            input_signature=[texts, tf.TensorSpec([], tf.int32)],
            autograph=False,
        )
        self._attend = tf.function(self._attention, autograph=False).get_concrete_function(texts, labels)
        self._kinds = sorted(
            self._attend.structured_outputs[1],
            key=lambda name: (not name.startswith("view"), name == "adversarial", len(name), name),
        )
        self._count = tf.function(self._token_counts, input_signature=[texts], autograph=False)

    def __call__(self, texts: list[str], label: int) -> Iterator[Explanation]:
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            yield from self._explain(texts[start : start + TEXTS_AT_ONCE], label)

    def _explain(self, texts: list[str], label: int) -> Iterator[Explanation]:
        found = tf.nest.map_structure(np.asarray, self._score(as_strings(texts), label))
        bounds = [0, *accumulate(found.counts.tolist())]
        starts, ends, scores = found.starts.tolist(), found.ends.tolist(), found.scores.tolist()
        all_words = []
        for text, first, last in zip(texts, bounds, bounds[1:], strict=False):
            spans = _in_characters(text, starts[first:last]), _in_characters(text, ends[first:last])
            all_words.append([Word(text[a:b], a, b, s) for a, b, s in zip(*spans, scores[first:last], strict=True)])
        attention = self._by_word(texts, found.labels, all_words)
        for row, text in enumerate(texts):
            probability, baseline = float(found.probabilities[row]), float(found.baselines[row])
            label_name = self._classes[found.labels[row]]
            yield Explanation(text, label_name, probability, baseline, all_words[row], attention[row])

    def _tokens_per_word(self, texts: list[str], all_words: list[list[Word]]) -> np.ndarray:
        """What each word adds to the one before it. Alone, it might be cut differently."""
        pairs, firsts = [], []
        for text, words in zip(texts, all_words, strict=True):
            ends = [0, 0, *(word.end for word in words)]
            for start, middle, end in zip(ends, ends[1:], ends[2:], strict=False):
                pairs.append(text[start:end])
                firsts.append(text[start:middle])
        return (self._count(as_strings(pairs)) - self._count(as_strings(firsts))).numpy().clip(min=0)

    def _is_word(self, ids: Tensor) -> Tensor:
        end = RESERVED_TOKENS.index(SENTENCE_END) if self._model.tokenizer.sentences else 0
        return tf.not_equal(ids, 0) & tf.not_equal(ids, end)

    def _token_counts(self, texts: Tensor) -> Tensor:
        ids = self._model.tokenizer.split(texts)
        return tf.reduce_sum(ids.with_values(tf.cast(self._is_word(ids.values), tf.int32)), axis=1)

    def _attention(self, texts: Tensor, labels: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        ids = self._model.tokenizer(texts)
        named: dict[str, Tensor] = {}
        for kind, weights in self._model.network.token_attention(ids).items():
            if kind == "view":
                views = tf.unstack(weights, self._model.network.settings.views, axis=1)
                named |= {f"view {number}": view for number, view in enumerate(views, 1)}
            else:
                named[kind.replace("_", "-")] = tf.gather(weights, labels, batch_dims=1)
        return self._is_word(ids), named

    def _by_word(self, texts: list[str], labels: np.ndarray, words: list[list[Word]]) -> list[dict[str, list[float]]]:
        results: list[dict[str, list[float]]] = [{} for _ in texts]
        if not self._kinds:
            return results
        lengths = np.split(self._tokens_per_word(texts, words), np.cumsum(list(map(len, words)))[:-1])
        names, order = self._kinds, np.argsort([-tokens.sum() for tokens in lengths], kind="stable")
        while len(order):
            rows, order = np.split(order, [max(group_size(lengths[order[0]].sum()), 1)])
            is_word, named = self._attend(as_strings([texts[row] for row in rows]), tf.constant(labels[rows]))
            for row, kept, weights in zip(rows, is_word.numpy(), np.stack([named[n] for n in names], 1), strict=True):
                running = np.concatenate([np.zeros((len(names), 1)), weights[:, kept].cumsum(axis=1, dtype=float)], 1)
                edges = np.concatenate([[0], lengths[row].cumsum()]).clip(max=kept.sum())
                results[row] = dict(zip(names, np.diff(running[:, edges]).round(6).tolist(), strict=True))
        return results


def _in_characters(text: str, offsets: list[int]) -> list[int]:
    if text.isascii():
        return offsets
    starts_character = np.frombuffer(text.encode(errors="replace"), np.uint8) & 0xC0 != 0x80
    return np.searchsorted(np.flatnonzero(starts_character), offsets).tolist()
