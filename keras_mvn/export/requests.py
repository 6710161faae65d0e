"""Synthetic requests: those that warm a server up, and those that check an export."""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from keras_mvn.export.graph.parts import layers_of
from keras_mvn.layers.ngram_branch import NgramBranch
from keras_mvn.layers.ngram_keys import START, unpack
from keras_mvn.text import BaseTokenizer

TEXT = "text"  # The name of the signatures' input, and of a `tf.Example`'s feature.
WARM_UP_FILE = Path("assets.extra/tf_serving_warmup_requests")
WARM_UP_TEXTS = [b"A short text.", b"A longer text follows. It has several sentences! " * 8]
AWKWARD_TEXTS = [
    b"",
    b" \n ",
    b"\xff\xfe broken \xc3",
    b"a\0b",
    "Déjà vu 你好 🙂 a@example.com".encode(),
    b"long " * 20_000,
]


def as_example(text: bytes) -> tf.train.Example:
    example = tf.train.Example()
    example.features.feature[TEXT].bytes_list.value.append(text)
    return example


def write_warm_up(export: Path) -> None:
    """A server optimises each signature's graph on its first request, so each gets one before any client's."""
    logs = []
    for signature in ("serving_default", "top_k", "explain"):
        logs.append(PredictionLog())
        request = logs[-1].predict_log.request
        request.model_spec.signature_name = signature
        request.inputs[TEXT].CopyFrom(
            tf.make_tensor_proto(WARM_UP_TEXTS[:1] if signature == "explain" else WARM_UP_TEXTS)
        )
    logs.append(PredictionLog())
    request = logs[-1].classify_log.request
    request.model_spec.signature_name = "classify"
    request.input.example_list.examples.extend(map(as_example, WARM_UP_TEXTS))
    with tf.io.TFRecordWriter(str(export / WARM_UP_FILE)) as writer:
        for log in logs:
            writer.write(log.SerializeToString())


def probe_texts(model: keras.Model) -> list[bytes]:
    """Awkward texts, and random ones made of the model's own tokens and token pairs, so that its tables matter."""
    random = np.random.default_rng(0)
    tokenizer = getattr(model, "tokenizer", None) or layers_of(model, BaseTokenizer)[0]
    vocabulary = np.array(tokenizer.get_vocabulary(), object)
    rows = [random.integers(len(vocabulary), size=length) for length in range(1, 41)]
    for branch in layers_of(model, NgramBranch):
        first, last = unpack(branch.keys)
        pairs = np.stack([first, last], axis=1)[first > START]
        rows += [random.choice(pairs, length).ravel() for length in range(1, 11) if len(pairs)]
    texts = [" ".join(vocabulary.take(row, mode="clip")).replace(" ##", "").encode() for row in rows]
    return [*texts, b". ".join(texts[:6]), *WARM_UP_TEXTS, *AWKWARD_TEXTS]
