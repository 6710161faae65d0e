"""Raw strings to probabilities, through both stages of a model."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from keras_mvn.export.graph.folded import float_table, fold
from keras_mvn.export.graph.grouping import group_size_for, map_by_length, tokenize_in_groups
from keras_mvn.export.graph.int8 import Int8Table, Int8Tables
from keras_mvn.layers.common import Tensor
from keras_mvn.models.text_model import TextModel
from keras_mvn.runtime import Effort
from keras_mvn.runtime.predictor import EFFORTS
from keras_mvn.text import BaseTokenizer

FAST, AUTO, FULL = map(EFFORTS.index, ("fast", "auto", "full"))


class Answers(NamedTuple):
    """For each text, its probabilities, whether a length limit cut it, and whether the encoder stage answered."""

    probabilities: Tensor
    cut: Tensor
    passed_on: Tensor


class ServingGraph:
    """Traces `build` once, for texts of any number and size. An export's signatures all call that one trace.

    Attributes:
        traced: Maps strings, and for each its effort's position in `EFFORTS`, to `Answers`.
        tokenizer: The one whose words and length limit the explanations follow.
    """

    tokenizer: BaseTokenizer
    effort: Effort = "fast"
    multi_label = False
    starts_with_transformer = False

    def __init__(self, model: keras.Model, num_classes: int, int8_tables: Int8Tables) -> None:
        self.model, self.num_classes = model, num_classes
        self._int8_tables = int8_tables  # A trace does not keep its variables alive.
        with int8_tables:
            specs = tf.TensorSpec([None], tf.string), tf.TensorSpec([None], tf.int32)
            self.traced = tf.function(self.build, autograph=False).get_concrete_function(*specs)

    def build(self, texts: Tensor, efforts: Tensor) -> Answers:
        raise NotImplementedError

    def answer(self, texts: Tensor, effort: Tensor | None = None) -> Answers:
        """At the effort with this position in `EFFORTS`, or else at the graph's own."""
        return self.traced(texts, tf.fill(tf.shape(texts), EFFORTS.index(self.effort) if effort is None else effort))

    def probabilities(self, texts: Sequence[bytes | str]) -> np.ndarray:
        return self.answer(tf.constant(texts, tf.string)).probabilities.numpy()


class TextModelGraph(ServingGraph):
    """A snapshot of a trained model, folded where its network allows.

    Args:
        model: The model.
        int8: Whether to quantise the fast stage's large tables.
        effort: By default, the model's own. At `fast`, the graph has no encoder stage.
    """

    def __init__(self, model: TextModel, int8: bool = False, effort: Effort | None = None) -> None:
        self.effort = "fast" if model.encoder is None else effort or model.effort
        self.tokenizer, self.multi_label = model.tokenizer, model.network.multi_label
        self.starts_with_transformer = model.network.transformer is not None
        self.network = fold(model.network, Int8Table if int8 else float_table)
        unfolded = [part for part in (self.network, model.ngrams) if int8 and isinstance(part, keras.layers.Layer)]
        super().__init__(model, model.network.num_classes, Int8Tables(*unfolded))

    def build(self, texts: Tensor, efforts: Tensor) -> Answers:
        model, stage = self.model, self.model.encoder

        def fast_logits(ids: Tensor) -> Tensor:
            return model.fast_logits(self.network.logits(ids), ids)

        logits, cut = self._run_stage(model.tokenizer, model.network, fast_logits, texts)
        probabilities = model.to_probabilities(logits)
        if self.effort == "fast":
            return Answers(probabilities, cut, tf.zeros_like(cut))
        passed_on = tf.equal(efforts, FULL) | (tf.equal(efforts, AUTO) & model.passes_on(probabilities))
        rows = tf.where(passed_on)
        own_logits, own_cut = self._run_stage(
            stage.tokenizer, stage.network, stage.network.logits, tf.gather_nd(texts, rows)
        )
        revised = model.to_probabilities(stage.blend(tf.gather_nd(logits, rows), own_logits))
        # The end of a text counts as read if either stage read it.
        cut = tf.tensor_scatter_nd_update(cut, rows, own_cut & tf.gather_nd(cut, rows))
        return Answers(tf.tensor_scatter_nd_update(probabilities, rows, revised), cut, passed_on)

    def _run_stage(self, tokenizer: BaseTokenizer, network: Any, logits: Any, texts: Tensor) -> tuple[Tensor, Tensor]:
        """Each text's `logits`, and whether the tokeniser or the network left some of it unread."""

        def run_group(ids: Tensor) -> list[Tensor]:
            unread = network.unread(ids) if tokenizer.sentences else tf.zeros(tf.shape(ids)[:1], tf.bool)
            return [tf.cast(logits(ids), tf.float32), unread]

        specs = [tf.TensorSpec([None, self.num_classes]), tf.TensorSpec([None], tf.bool)]
        ids, lengths, cut = tokenize_in_groups(tokenizer, texts)
        scores, unread = map_by_length(run_group, ids, lengths, tokenizer.max_tokens, specs, group_size_for(network))
        return scores, cut | unread
