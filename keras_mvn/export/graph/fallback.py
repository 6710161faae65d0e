"""The runtime's interface on TensorFlow, for networks that do not convert to ONNX and for files of format 1."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import tensorflow as tf

from keras_mvn.export.graph.grouping import group_size_for
from keras_mvn.export.graph.serving_graph import TextModelGraph
from keras_mvn.export.graph.word_scores import score_words
from keras_mvn.models.text_model import TextModel, length_limits
from keras_mvn.runtime import Effort, Prediction, Predictor, WordScores
from keras_mvn.runtime.batching import padded_groups
from keras_mvn.runtime.predictor import EFFORTS
from keras_mvn.tensorflow_import import prepare_tensorflow
from keras_mvn.text.normalization import RESERVED_TOKENS, SENTENCE_END, as_strings

TEXTS, NUMBER = tf.TensorSpec([None], tf.string), tf.TensorSpec([], tf.int32)
IDS = tf.TensorSpec([None, None], tf.int32)


class TensorFlowPredictor(Predictor):
    """Runs the graph that an export of `model` would hold."""

    engine = "tensorflow"

    def __init__(self, model: TextModel, labels: list[str]) -> None:
        self._model, graph = model, TextModelGraph(model, effort="auto")
        self.labels = labels
        self.multi_label = model.network.multi_label
        self.has_encoder_stage = model.encoder is not None
        self.default_effort = model.effort
        self.limits = length_limits(model.tokenizer, model.network)
        self._answer = _traced_on_use(graph.answer, TEXTS, NUMBER)
        self._score_words = _traced_on_use(lambda *inputs: score_words(graph, *inputs), TEXTS, NUMBER, NUMBER)
        self._stages: dict[bool, Any] = {False: model} if model.encoder is None else {False: model, True: model.encoder}
        self._attention = {key: _traced_on_use(own.network.token_attention, IDS) for key, own in self._stages.items()}

    def is_slow(self, effort: Effort | None = None) -> bool:
        return True

    def predict(self, texts: Sequence[str], effort: Effort | None = None) -> Prediction:
        prepare_tensorflow()
        answers = self._answer(as_strings(texts), EFFORTS.index(self.resolve(effort)))
        chosen = np.array(self._model.choose(answers.probabilities)) if self.multi_label else None
        return Prediction(**{name: values.numpy() for name, values in answers._asdict().items()}, chosen=chosen)

    def score_words(
        self, texts: Sequence[str], label: int | None = None, effort: Effort | None = None
    ) -> list[WordScores]:
        prepare_tensorflow()
        inputs = as_strings(texts), -1 if label is None else label, EFFORTS.index(self.resolve(effort))
        found = tf.nest.map_structure(np.asarray, self._score_words(*inputs))
        bounds, results = [0, *accumulate(found.counts.tolist())], []
        for row, text in enumerate(texts):
            own = slice(bounds[row], bounds[row + 1])
            spans = zip(_in_characters(text, found.starts[own]), _in_characters(text, found.ends[own]), strict=True)
            results.append(
                WordScores(
                    label=int(found.labels[row]),
                    probability=float(found.probabilities[row]),
                    baseline=float(found.baselines[row]),
                    passed_on=bool(found.passed_on[row]),
                    spans=list(spans),
                    scores=found.scores[own],
                )
            )
        return results

    def count_tokens(self, texts: Sequence[str], passed_on: bool) -> np.ndarray:
        ids, _ = self._stages[passed_on].tokenizer.tokenize(as_strings(texts))
        return np.bincount(
            ids.value_rowids().numpy()[self._is_word(ids.values.numpy(), passed_on)], minlength=len(texts)
        )

    def token_attention(self, texts: Sequence[str], passed_on: bool) -> list[dict[str, np.ndarray]]:
        tokens, _ = self._stages[passed_on].tokenizer.tokenize(as_strings(texts))
        results: list[dict[str, np.ndarray]] = [{} for _ in texts]
        size = group_size_for(self._stages[passed_on].network)
        for rows, ids in padded_groups(tokens.values.numpy(), tokens.row_lengths().numpy(), size):
            for kind, weights in self._attention[passed_on](ids).items():
                for row, own, is_word in zip(rows, weights.numpy(), self._is_word(ids, passed_on), strict=True):
                    results[row][kind] = own[:, is_word]
        return results

    def _is_word(self, ids: np.ndarray, passed_on: bool) -> np.ndarray:
        """Whether each id is neither padding nor the mark that ends a sentence."""
        end = RESERVED_TOKENS.index(SENTENCE_END) if self._stages[passed_on].tokenizer.sentences else 0
        return (ids != 0) & (ids != end)


def _traced_on_use(function: Any, *inputs: tf.TensorSpec) -> Any:
    return tf.function(function, input_signature=inputs, autograph=False)


def _in_characters(text: str, offsets: np.ndarray) -> list[int]:
    """From offsets in the text's UTF-8 bytes."""
    if text.isascii():
        return offsets.tolist()
    starts_character = np.frombuffer(text.encode(errors="replace"), np.uint8) & 0xC0 != 0x80
    return np.searchsorted(np.flatnonzero(starts_character), offsets).tolist()
