"""The runtime's interface on TensorFlow, for networks that do not convert to ONNX and for files of format 1."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import tensorflow as tf

from keras_mvn.export.graph.predictor import Predictor as Graph
from keras_mvn.export.graph.word_scores import score_words
from keras_mvn.models.text_model import TextModel
from keras_mvn.runtime import Effort, Prediction, Predictor, WordScores
from keras_mvn.runtime.batching import STATIC_GROUPS, padded_groups
from keras_mvn.tensorflow_import import prepare_tensorflow
from keras_mvn.text.normalization import RESERVED_TOKENS, SENTENCE_END, as_strings

TEXTS = tf.TensorSpec([None], tf.string)


class TensorFlowPredictor(Predictor):
    """Runs the graph that an export of `model` would hold."""

    engine = "tensorflow"

    def __init__(self, model: TextModel, labels: list[str]) -> None:
        self._model, self._graph = model, Graph(model)
        self.labels = labels
        self.multi_label = model.network.multi_label
        self.has_encoder_stage = False
        self.default_effort = "fast"
        self.limits = self._graph.limits

    def is_slow(self, effort: Effort | None = None) -> bool:
        return True

    def predict(self, texts: Sequence[str], effort: Effort | None = None) -> Prediction:
        prepare_tensorflow()
        probabilities, cut = self._graph(texts)
        chosen = self._model.choose(probabilities).numpy() if self.multi_label else None
        return Prediction(probabilities, cut, np.zeros(len(texts), bool), chosen)

    @cached_property
    def _score_words(self) -> Any:
        return tf.function(
            lambda texts, label: score_words(self._graph, texts, label),
            input_signature=[TEXTS, tf.TensorSpec([], tf.int32)],
            autograph=False,
        )

    def score_words(
        self, texts: Sequence[str], label: int | None = None, effort: Effort | None = None
    ) -> list[WordScores]:
        prepare_tensorflow()
        found = tf.nest.map_structure(np.asarray, self._score_words(as_strings(texts), -1 if label is None else label))
        bounds, results = [0, *accumulate(found.counts.tolist())], []
        for row, text in enumerate(texts):
            own = slice(bounds[row], bounds[row + 1])
            spans = zip(_in_characters(text, found.starts[own]), _in_characters(text, found.ends[own]), strict=True)
            results.append(
                WordScores(
                    label=int(found.labels[row]),
                    probability=float(found.probabilities[row]),
                    baseline=float(found.baselines[row]),
                    passed_on=False,
                    spans=list(spans),
                    scores=found.scores[own],
                )
            )
        return results

    def count_tokens(self, texts: Sequence[str], passed_on: bool) -> np.ndarray:
        ids, _ = self._model.tokenizer.tokenize(as_strings(texts))
        return np.bincount(ids.value_rowids().numpy()[self._is_word(ids.values.numpy())], minlength=len(texts))

    @cached_property
    def _attention(self) -> Any:
        ids = tf.TensorSpec([None, None], tf.int32)
        return tf.function(self._model.network.token_attention, input_signature=[ids], autograph=False)

    def token_attention(self, texts: Sequence[str], passed_on: bool) -> list[dict[str, np.ndarray]]:
        tokens, _ = self._model.tokenizer.tokenize(as_strings(texts))
        results: list[dict[str, np.ndarray]] = [{} for _ in texts]
        for rows, ids in padded_groups(tokens.values.numpy(), tokens.row_lengths().numpy(), STATIC_GROUPS):
            for kind, weights in self._attention(ids).items():
                for row, own, is_word in zip(rows, weights.numpy(), self._is_word(ids), strict=True):
                    results[row][kind] = own[:, is_word]
        return results

    def _is_word(self, ids: np.ndarray) -> np.ndarray:
        """Whether each id is neither padding nor the mark that ends a sentence."""
        return (ids != 0) & (ids != (RESERVED_TOKENS.index(SENTENCE_END) if self._model.tokenizer.sentences else 0))


def _in_characters(text: str, offsets: np.ndarray) -> list[int]:
    """From offsets in the text's UTF-8 bytes."""
    if text.isascii():
        return offsets.tolist()
    starts_character = np.frombuffer(text.encode(errors="replace"), np.uint8) & 0xC0 != 0x80
    return np.searchsorted(np.flatnonzero(starts_character), offsets).tolist()
