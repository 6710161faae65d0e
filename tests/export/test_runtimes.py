"""Every kind of model, through the C++ runtime that the server is built on."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from keras_mvn.export.graph.assembled import graph_for
from keras_mvn.export.ops import unservable_ops
from keras_mvn.export.saved_model import write_saved_model
from keras_mvn.export.verification import compare, fresh_process
from keras_mvn.models import NETWORKS
from tests.export.small_models import NAMES, RANDOM_TEXTS, TEXTS, assembled_model, text_model, two_stage_model

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="The C API is loaded by its Linux file names."),
]

REQUEST = [*TEXTS, *(text.encode() for text in RANDOM_TEXTS[:12])]  # The gate passes some of these on.
KINDS = [*NETWORKS, "assembled", "two_stages", "mvn-int8", "cnn-int8", "assembled-int8"]


@pytest.fixture(scope="module", params=KINDS)
def case(request, tmp_path_factory):
    """An export, and the probabilities that it should give."""
    name, _, int8 = request.param.partition("-")
    if name == "two_stages":
        model = two_stage_model(tmp_path_factory.mktemp("encoder"), multi_label=True)
    else:
        model = assembled_model() if name == "assembled" else text_model(name, convolutions=name == "amvn")
    export, predictor = tmp_path_factory.mktemp(request.param), graph_for(model, bool(int8))
    write_saved_model(export, predictor, NAMES, 2)
    expected = model(tf.constant(REQUEST)).numpy()
    if not int8:
        return export, expected
    quantised = predictor.probabilities(REQUEST)
    assert 0 < np.abs(quantised - expected).max() < 0.02
    assert tf.int8 in tf.train.load_checkpoint(f"{export}/variables/variables").get_variable_to_dtype_map().values()
    return export, quantised


@pytest.mark.parametrize("release", ["this", "server's"])
def test_c_session_gives_the_keras_models_answers(case, release):
    python = sys.executable if release == "this" else os.environ.get("SERVER_RELEASE_PYTHON")
    if not python:
        pytest.skip("SERVER_RELEASE_PYTHON does not name a Python with the server's TensorFlow release.")
    export, expected = case
    signatures = SavedModel.FromString((export / "saved_model.pb").read_bytes()).meta_graphs[0].signature_def
    names = {
        key: [*(tensor.name for tensor in value.inputs.values()), {k: t.name for k, t in value.outputs.items()}]
        for key, value in signatures.items()
    }
    command = [python, Path(__file__).with_name("c_session.py"), json.dumps(names)]
    with fresh_process(export, REQUEST, command) as run:
        compare(run(), expected, NAMES)
    assert unservable_ops(export) == []
