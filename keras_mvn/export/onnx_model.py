"""A model as the files that `keras_mvn.runtime` reads: ONNX graphs, tokenisers and a manifest."""

import hashlib
import io
import json
from collections.abc import Iterator
from typing import Any

import h5py
import keras
import numpy as np
import onnx
import tensorflow as tf
from onnx import helper, numpy_helper
from onnx.external_data_helper import set_external_data

from keras_mvn.export.graph.folded import fold
from keras_mvn.export.onnx_graph import to_onnx
from keras_mvn.export.onnx_int8 import encoder_graph
from keras_mvn.export.requests import probe_texts
from keras_mvn.layers.common import Tensor
from keras_mvn.models import TextModel, ViewNetwork
from keras_mvn.models.boilerplate import Boilerplate
from keras_mvn.models.text_model import length_limits
from keras_mvn.runtime import Effort, OnnxPredictor
from keras_mvn.runtime.model_file import KERAS_WEIGHTS
from keras_mvn.runtime.onnx_predictor import MANIFEST

WEIGHTS, BOILERPLATE = "weights.bin", "boilerplate.onnx"
SMALLEST_EXTERNAL_BYTES = 16_384
ALIGNMENT = 64
# The check looks for a wrong graph, so it allows for more rounding than real texts show.
FLOAT_TOLERANCE = 1e-4
# For a graph with an int8 encoder: the mean over the texts of each one's largest difference.
INT8_TOLERANCE = 0.1
# A transformer in Keras is slow, so it is checked on this many short texts.
TRANSFORMER_PROBES, TRANSFORMER_PROBE_BYTES = 16, 120

IDS = tf.TensorSpec([None, None], tf.int32)
Graphs = dict[str, onnx.ModelProto | None]  # By their role in a stage.


class ConversionError(Exception):
    """The ONNX graphs could not be made, or do not answer as the Keras model does."""


def converts(model: Any) -> bool:
    """Whether the model is of a kind that runs without TensorFlow."""
    return isinstance(model, TextModel) and isinstance(model.network, ViewNetwork) and not model.tokenizer.sentences


def convert(
    model: TextModel, labels: list[str], keras_weights: bytes | None = None, only: Effort | None = None
) -> dict[str, bytes]:
    """The files for an `OnnxPredictor`, by name, checked against the Keras model.

    Args:
        model: A model that `converts`.
        labels: A name for each of its outputs.
        keras_weights: The weights file that Keras saved it in. The graphs then point into that file, under the name
            `KERAS_WEIGHTS`, for each array that it holds.
        only: The one effort that the files are for. At `fast`, they have no encoder stage.
    """
    try:
        files = _files(model, labels, keras_weights, only)
        _check(OnnxPredictor({**files, KERAS_WEIGHTS: keras_weights}), model)
    except ConversionError, MemoryError:
        raise
    except Exception as error:  # tf2onnx and onnxruntime raise many types, as for a subclass with an op of its own.
        raise ConversionError(f"its network does not convert ({error})") from error
    return files


def _files(model: TextModel, labels: list[str], keras_weights: bytes | None, only: Effort | None) -> dict[str, bytes]:
    stages = {"fast": (model.tokenizer, _fast_graphs(model))}
    if model.encoder is not None and only != "fast":
        stages["encoder"] = model.encoder.tokenizer, _encoder_graphs(model)
    files, entries, store = {}, {}, _WeightStore(keras_weights)
    for stage, (tokenizer, graphs) in stages.items():
        files[f"{stage}_tokenizer.json"] = json.dumps(tokenizer.portable(), separators=(",", ":")).encode()
        listed = {}
        for role, graph in graphs.items():
            if graph is not None:
                listed[role] = {"file": f"{stage}_{role}.onnx", "weights": store.take_from(graph.graph)}
                files[f"{stage}_{role}.onnx"] = graph.SerializeToString()
        entries[stage] = {"tokenizer": f"{stage}_tokenizer.json", "graphs": listed}
    manifest = {
        "labels": labels,
        "multi_label": model.network.multi_label,
        "effort": only or model.effort,
        "limits": length_limits(model.tokenizer, model.network),
        "stages": entries,
    }
    if model.boilerplate is not None:
        graph = _boilerplate_graph(model.boilerplate)
        entry = {"file": BOILERPLATE, "weights": store.take_from(graph.graph), **model.boilerplate.portable()}
        manifest["boilerplate"], files[BOILERPLATE] = entry, graph.SerializeToString()
    return {**files, MANIFEST: json.dumps(manifest, indent=1).encode(), WEIGHTS: bytes(store.own)}


def _boilerplate_graph(layer: Boilerplate) -> Any:
    flat, marks = tf.TensorSpec([None], tf.int32), tf.TensorSpec([None, len(layer.settings.marks)])
    specs = {"ids": flat, "lengths": flat, "marks": marks, "grid": IDS, "by_sentence": tf.TensorSpec([None], tf.bool)}
    return to_onnx(lambda **inputs: {"keeps": layer.keeps(**inputs)}, **specs)


def _fast_graphs(model: TextModel) -> Graphs:
    network, ngrams = fold(model.network), model.ngrams

    def scores(ids: Tensor, ngram_rows: Tensor | None = None, **rows: Tensor) -> dict[str, Tensor]:
        ngram_logits = None
        if ngrams is not None:
            ngram_logits = ngrams.score_rows(ngram_rows) if ngrams.once else ngrams.folded_scores(ids)
        return _with_label_sets(model, model.fast_outputs(network.logits(ids, **rows), ids, ngram_logits))

    if ngrams is None or not ngrams.once:
        return _network_graphs(model.network, scores)
    # onnxruntime has no quick way to drop repeated n-grams, so the runtime does that between two graphs.
    ngram_rows = to_onnx(lambda ids: {"ngram_rows": ngrams.rows(ids)}, ids=IDS)
    return {**_network_graphs(model.network, scores, ngram_rows=IDS), "ngram_rows": ngram_rows}


def _encoder_graphs(model: TextModel) -> Graphs:
    def scores(**inputs: Tensor) -> dict[str, Tensor]:
        return _with_label_sets(model, model.encoder_outputs(**inputs))

    assert model.encoder is not None
    logits, familiarity = tf.TensorSpec([None, model.network.num_classes]), tf.TensorSpec([None])
    return _network_graphs(model.encoder.network, scores, fast_logits=logits, fast_familiarity=familiarity)


def _network_graphs(network: Any, scores: Any, **more_inputs: tf.TensorSpec) -> Graphs:
    """A transformer has an int8 graph of its own, whose output the other graphs take as `rows`."""
    inputs, transformer = {"ids": IDS}, None
    if network.transformer is not None:
        transformer = encoder_graph(network.transformer)
        inputs["rows"] = tf.TensorSpec(network.transformer.compute_output_spec(keras.KerasTensor((None, None))).shape)
    return {
        "transformer": transformer,
        "scores": to_onnx(scores, **inputs, **more_inputs),
        "attention": to_onnx(network.token_attention, **inputs),
    }


def _with_label_sets(model: TextModel, outputs: dict[str, Tensor]) -> dict[str, Tensor]:
    return {**outputs, "chosen": model.choose(outputs["probabilities"])} if model.network.multi_label else outputs


class _WeightStore:
    """Moves large arrays out of graphs, and keeps each once: where Keras's weights file has it, or else in `own`."""

    def __init__(self, keras_weights: bytes | None) -> None:
        self.own = bytearray()
        self._places = dict(_large_arrays(keras_weights)) if keras_weights else {}

    def take_from(self, graph: onnx.GraphProto) -> list[str]:
        """Turns the graph's large initializers into external data, and returns the files that they point into."""
        files = set()
        for tensor in graph.initializer:
            values = numpy_helper.to_array(tensor)
            if values.nbytes < SMALLEST_EXTERNAL_BYTES:
                continue
            name, halved = tensor.name, _halved(values)
            if halved is not None:  # As Keras saves it. onnxruntime widens it again as it loads.
                graph.node.insert(0, helper.make_node("Cast", [f"{name}/half"], [name], to=tensor.data_type))
                name, values = f"{name}/half", halved
            tensor.CopyFrom(numpy_helper.from_array(values, name))
            file, offset = self._place_of(tensor.raw_data)
            set_external_data(tensor, file, offset, values.nbytes)
            tensor.ClearField("raw_data")
            files.add(file)
        return sorted(files)

    def _place_of(self, content: bytes) -> tuple[str, int]:
        if (key := _key(content)) not in self._places:
            self.own += bytes(-len(self.own) % ALIGNMENT)
            self._places[key] = WEIGHTS, len(self.own)
            self.own += content
        return self._places[key]


def _halved(values: np.ndarray) -> np.ndarray | None:
    """The values in float16, if that loses nothing."""
    if values.dtype != np.float32:
        return None
    with np.errstate(over="ignore"):
        halved = values.astype(np.float16)
    return halved if (halved == values).all() else None


def _large_arrays(keras_weights: bytes) -> Iterator[tuple[bytes, tuple[str, int]]]:
    """The key and the place of each large array that lies in one piece in the HDF5 file."""
    datasets = []
    with h5py.File(io.BytesIO(keras_weights)) as file:
        file.visititems(lambda _, item: datasets.append(item) if isinstance(item, h5py.Dataset) else None)
        for dataset in datasets:
            if dataset.nbytes >= SMALLEST_EXTERNAL_BYTES // 2 and (offset := dataset.id.get_offset()):
                yield _key(memoryview(keras_weights)[offset : offset + dataset.nbytes]), (KERAS_WEIGHTS, offset)


def _key(content: bytes | memoryview) -> bytes:
    return hashlib.sha256(content).digest()


def _check(predictor: OnnxPredictor, model: TextModel) -> None:
    texts = [text.decode(errors="replace") for text in probe_texts(model)]
    short = [text for text in texts if len(text) <= TRANSFORMER_PROBE_BYTES][-TRANSFORMER_PROBES:]
    stages: dict[Effort, Any] = (
        {"fast": model, "full": model.encoder} if predictor.has_encoder_stage else {"fast": model}
    )
    for effort, stage in stages.items():
        quantised = stage.network.transformer is not None
        probes = short if quantised else texts
        expected = np.asarray(model.probabilities(tf.constant(probes), effort))
        errors = np.abs(predictor.predict(probes, effort).probabilities - expected).max(axis=1)
        attention = predictor.token_attention(short[:1], passed_on=effort == "full")[0]
        for kind, weights in stage.network.token_attention(stage.tokenizer(tf.constant(short[:1]))).items():
            given = attention[kind]
            errors = np.append(errors, np.abs(given - weights.numpy()[0, :, : given.shape[1]]).max(initial=0))
        error, tolerance = (errors.mean(), INT8_TOLERANCE) if quantised else (errors.max(), FLOAT_TOLERANCE)
        if not error <= tolerance:  # Also when it is NaN.
            raise ConversionError(f"its ONNX form is off by {error:.2g}, and at most {tolerance:g} is allowed")
