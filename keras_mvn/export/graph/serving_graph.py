"""Raw strings to probabilities, through both stages of a model."""

from collections.abc import Callable, Sequence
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
from keras_mvn.runtime.onnx_predictor import HANDED_ON
from keras_mvn.runtime.predictor import EFFORTS
from keras_mvn.text import BaseTokenizer

FAST, AUTO, FULL = map(EFFORTS.index, ("fast", "auto", "full"))


class Answers(NamedTuple):
    """The fields of `runtime.Prediction` that every model has."""

    probabilities: Tensor
    unknown: Tensor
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
        model = self.model
        texts = texts if model.boilerplate is None else model.boilerplate.remove(texts)

        def run_fast(ids: Tensor) -> dict[str, Tensor]:
            return {**model.fast_outputs(self.network.logits(ids), ids), "cut": model.network.unread(ids)}

        def run_encoder(ids: Tensor, logits: Tensor, familiarity: Tensor) -> dict[str, Tensor]:
            return {**model.encoder_outputs(logits, familiarity, ids), "cut": tf.zeros(tf.shape(ids)[:1], tf.bool)}

        answers = ["probabilities", "unknown", "cut"]
        if self.effort == "fast":
            return Answers(**self._run(model, run_fast, answers, texts), passed_on=tf.zeros_like(texts, tf.bool))
        fast = self._run(model, run_fast, [*answers, *HANDED_ON, "passed_on"], texts)
        passed_on = tf.equal(efforts, FULL) | (tf.equal(efforts, AUTO) & fast["passed_on"])
        rows = tf.where(passed_on)
        inputs = (tf.gather_nd(values, rows) for values in (texts, *(fast[name] for name in HANDED_ON)))
        revised = self._run(model.encoder, run_encoder, answers, *inputs)
        revised["cut"] &= tf.gather_nd(fast["cut"], rows)  # The end of a text counts as read if either stage read it.
        merged = {name: tf.tensor_scatter_nd_update(fast[name], rows, revised[name]) for name in answers}
        return Answers(**merged, passed_on=passed_on)

    def _run(
        self, stage: Any, run_group: Callable[..., dict[str, Tensor]], names: list[str], texts: Tensor, *beside: Tensor
    ) -> dict[str, Tensor]:
        """The outputs called `names` of `run_group(ids, *beside)`, with `cut` also where the tokeniser cut a text."""

        def listed(*inputs: Tensor) -> list[Tensor]:
            outputs = run_group(*inputs)
            return [outputs[name] for name in names]

        by_class, flags = tf.TensorSpec([None, self.num_classes]), tf.TensorSpec([None], tf.bool)
        known = {"probabilities": by_class, "logits": by_class, "cut": flags, "passed_on": flags}
        specs = [known.get(name, tf.TensorSpec([None])) for name in names]
        ids, lengths, cut = tokenize_in_groups(stage.tokenizer, texts)
        limit, size = stage.tokenizer.max_tokens, group_size_for(stage.network)
        outputs = dict(zip(names, map_by_length(listed, ids, lengths, limit, specs, size, beside), strict=True))
        return {**outputs, "cut": outputs["cut"] | cut}
