"""One set of REST tests for tensorflow_model_server itself and for `keras-mvn serve`, and gRPC tests for the former.

The real server runs with the batching and metrics of `serving/`.
"""

import base64
import json
import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import NamedTuple

import grpc
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf.json_format import ParseDict
from tensorflow_serving.apis.classification_pb2 import ClassificationRequest
from tensorflow_serving.apis.get_model_metadata_pb2 import SignatureDefMap
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusResponse, ModelVersionStatus
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from keras_mvn.export.requests import as_example
from tests.export.recipes import SERVING, image_flags
from tests.server.clients import MODEL, Client, serve_command, wait_until

TEXTS = ["I was charged twice", "great film", "Déjà vu 🙂"]
SIGNATURES = ["serving_default", "top_k", "explain", "classify"]


class Addresses(NamedTuple):
    grpc: str
    rest: str


def docker(*arguments):
    return subprocess.check_output(["docker", *arguments], text=True).strip()


@contextmanager
def in_docker(versions):
    image = docker("build", "--quiet", "--build-context", f"versions={versions}", SERVING)
    container = docker("run", "--detach", "-p", "127.0.0.1::8500", "-p", "127.0.0.1::8501", image)
    try:
        yield Addresses(docker("port", container, "8500"), docker("port", container, "8501"))
    finally:
        subprocess.run(["docker", "logs", container])
        docker("rm", "--force", container)
        docker("rmi", image)


@contextmanager
def on_path(versions):
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        ports = [free.getsockname()[1] for free in (first, second)]
    flags = [flag.replace("=/config/", f"={SERVING}/") for flag in image_flags()]
    flags += [f"--port={ports[0]}", f"--rest_api_port={ports[1]}", "--model_name=classifier"]
    with subprocess.Popen(["tensorflow_model_server", *flags, f"--model_base_path={versions}"]) as process:
        try:
            yield Addresses(*(f"127.0.0.1:{port}" for port in ports))
        finally:
            process.kill()


@pytest.fixture(scope="module")
def tf_serving(request):
    if shutil.which("tensorflow_model_server"):
        start = on_path
    elif shutil.which("docker") and subprocess.run(["docker", "info"], capture_output=True).returncode == 0:
        start = in_docker
    else:
        stop = pytest.fail if os.environ.get("REQUIRE_TF_SERVING") else pytest.skip
        stop("tensorflow_model_server is not on PATH, and no Docker engine answers.")
    with start(request.getfixturevalue("exported").parent) as addresses:

        def has_loaded():
            with suppress(OSError):
                return Client(addresses.rest).send(f"{MODEL}/metadata").status == 200

        wait_until(has_loaded)
        yield addresses


@pytest.fixture(scope="module", params=["tensorflow_model_server", "keras-mvn"])
def server(request):
    if request.param == "keras-mvn":
        with serve_command(request.getfixturevalue("model_file"), "--top-k", "2") as (client, _):
            yield client
    else:
        yield Client(request.getfixturevalue("tf_serving").rest)


@pytest.fixture(scope="module")
def saved_model(exported):
    return tf.saved_model.load(str(exported))


def b64(data):
    return {"b64": base64.b64encode(data).decode()}


def test_requests_of_one_and_three_texts_batched_together(server, trained):
    requests = [TEXTS[1:2], TEXTS] * 16
    with ThreadPoolExecutor(8) as callers:
        replies = list(callers.map(lambda texts: server.ask(instances=texts)["predictions"], requests))
    for texts, rows in zip(requests, replies, strict=True):
        np.testing.assert_allclose([row["probabilities"] for row in rows], trained.predict_proba(texts), atol=1e-5)


@pytest.mark.parametrize("signature", SIGNATURES)
def test_every_signature_gives_the_saved_models_outputs_by_row_and_by_column(server, saved_model, signature):
    texts = [text.encode() for text in (*TEXTS, "")]
    inputs = [as_example(text).SerializeToString() for text in texts] if signature == "classify" else texts
    expected = saved_model.signatures[signature](tf.constant(inputs))
    columns = server.ask(signature_name=signature, inputs=list(map(b64, inputs)))["outputs"]
    rows = server.ask(signature_name=signature, instances=list(map(b64, inputs)))["predictions"]
    assert columns.keys() == rows[0].keys() == expected.keys()
    for name, wanted in expected.items():
        for given in (columns[name], [row[name] for row in rows]):
            if wanted.dtype == tf.string:
                assert given == np.char.decode(wanted.numpy().astype(bytes), "utf-8").tolist()
            else:
                np.testing.assert_allclose(given, wanted, atol=1e-3 if signature == "explain" else 1e-5)


def test_each_way_to_send_texts_gives_the_same_labels(server, trained):
    expected = trained.predict(TEXTS).tolist()
    for instances in (TEXTS, [{"text": text} for text in TEXTS]):
        assert [row["label"] for row in server.ask(instances=instances)["predictions"]] == expected
    for inputs in (TEXTS, {"text": TEXTS}):
        assert server.ask(signature_name="", inputs=inputs)["outputs"]["label"] == expected
    assert server.send(f"{MODEL}/versions/1:predict", {"inputs": TEXTS}).body["outputs"]["label"] == expected


def test_bytes_that_are_not_utf8_get_an_answer(server):
    assert len(server.ask(instances=[b64(b"\xff\xfe refund \xc3"), "a\0b"])["predictions"]) == 2


def assert_class_scores(rows, trained):
    scores = [[dict(row)[label] for label in trained.classes_] for row in rows]
    np.testing.assert_allclose(scores, trained.predict_proba(TEXTS), atol=1e-5)


def test_classify(server, trained):
    examples = [{"text": TEXTS[0]}, {"text": [TEXTS[1]], "other": 7}, {"text": b64(TEXTS[2].encode())}]
    assert_class_scores(server.ask("classify", signature_name="classify", examples=examples)["results"], trained)


def test_status_is_the_protocols_message(server):
    for path in (MODEL, f"{MODEL}/versions/1"):
        (status,) = ParseDict(server.send(path).body, GetModelStatusResponse()).model_version_status
        assert (status.version, status.state, status.status.error_code) == (1, ModelVersionStatus.AVAILABLE, 0)


def test_metadata_describes_the_saved_models_signatures(server, saved_model):
    reply = server.send(f"{MODEL}/metadata").body
    assert reply["model_spec"] == {"name": "classifier", "signature_name": "", "version": "1"}
    described = ParseDict(reply["metadata"]["signature_def"], SignatureDefMap()).signature_def
    for name in SIGNATURES:
        function = saved_model.signatures[name]
        _, inputs = function.structured_input_signature
        for given, specs in ((described[name].inputs, inputs), (described[name].outputs, function.structured_outputs)):
            assert set(given) == set(specs)
            for key, spec in specs.items():
                assert spec.is_compatible_with(tf.TensorSpec(given[key].tensor_shape, given[key].dtype))


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("/v1/models/other:predict", {"instances": TEXTS}, 404, "Servable not found for request: Latest(other)"),
        (f"{MODEL}/versions/7:predict", {"instances": TEXTS}, 404, "Specific(classifier, 7)"),
        (f"{MODEL}/labels/stable:predict", {"instances": TEXTS}, 400, "Unrecognized servable version label: stable"),
        ("/v1/models/other", None, 404, "Could not find any versions of model other"),
        (f"{MODEL}/versions/7", None, 404, "Could not find version 7 of model classifier"),
        ("/v1/models/other/metadata", None, 404, "Servable not found for request: Latest(other)"),
        (f"{MODEL}:predict", None, 400, f"Malformed request: GET {MODEL}:predict"),
        (f"{MODEL}:guess", {"instances": TEXTS}, 400, f"Malformed request: POST {MODEL}:guess"),
        (f"{MODEL}:predict", b"", 400, "JSON Parse error"),
        (f"{MODEL}:predict", b'{"instances": ["a"', 400, "JSON Parse error"),
        (f"{MODEL}:predict", b'["a"]', 400, "object"),
        (f"{MODEL}:predict", {"texts": TEXTS}, 400, "Missing 'inputs' or 'instances' key"),
        (f"{MODEL}:predict", {"instances": TEXTS, "inputs": TEXTS}, 400, "only one of 'inputs' or 'instances'"),
        (f"{MODEL}:predict", {"instances": []}, 400, "No values in 'instances' array"),
        (f"{MODEL}:predict", {"instances": "a"}, 400, "'instances' to be a"),
        (f"{MODEL}:predict", {"instances": ["a", None]}, 400, "is not of expected type: string"),
        (f"{MODEL}:predict", {"instances": [{"body": "a"}]}, 400, "Failed to process element: 0"),
        (f"{MODEL}:predict", {"instances": [{"b64": "%"}]}, 400, "Unable to base64 decode"),
        (f"{MODEL}:predict", {"inputs": {"body": TEXTS}}, 400, "Missing named input: text in 'inputs' object."),
        (f"{MODEL}:predict", {"signature_name": 1, "inputs": TEXTS}, 400, "'signature_name' key must be a string"),
        (f"{MODEL}:predict", {"signature_name": "no", "inputs": TEXTS}, 400, '"no" not found in signature def'),
        (f"{MODEL}:predict", {"signature_name": "classify", "inputs": ["plain text"]}, 400, "xample"),
        (f"{MODEL}:classify", {"signature_name": "classify"}, 400, "'examples' is expected and was not found"),
        (f"{MODEL}:classify", {"signature_name": "classify", "examples": ["a"]}, 400, "Example must be JSON object"),
        (f"{MODEL}:classify", {"signature_name": "classify", "examples": [{"body": "a"}]}, 400, "text"),
        (f"{MODEL}:classify", {"examples": [{"text": "a"}]}, 400, ""),
        (f"{MODEL}:regress", {"examples": [{"text": "a"}]}, 400, ""),
    ],
)
def test_errors(server, path, body, status, message):
    reply = server.send(path, body)
    assert (reply.status, list(reply.body)) == (status, ["error"])
    assert message in reply.body["error"]


def client_labels(protocol, address):
    command = [sys.executable, SERVING / f"clients/{protocol}_client.py", "--server", address, *TEXTS]
    return [json.loads(line)["label"] for line in subprocess.check_output(command).splitlines()]


def test_rest_client(server, trained):
    assert client_labels("rest", server.address) == trained.predict(TEXTS).tolist()


def test_metrics_count_requests(server):
    def answered():
        series = ':tensorflow:serving:request_count{model_name="classifier",status="OK"} '
        return float(server.send("/metrics").body.partition(series)[2].split()[0])

    server.ask(instances=TEXTS)
    before = answered()
    server.ask(instances=TEXTS)
    assert answered() == before + 1


def test_grpc_client(tf_serving, trained):
    assert client_labels("grpc", tf_serving.grpc) == trained.predict(TEXTS).tolist()


def test_classify_over_grpc(tf_serving, trained):
    request = ClassificationRequest(model_spec={"name": "classifier", "signature_name": "classify"})
    request.input.example_list.examples.extend(as_example(text.encode()) for text in TEXTS)
    with grpc.insecure_channel(tf_serving.grpc) as channel:
        result = PredictionServiceStub(channel).Classify(request, timeout=30).result
    assert_class_scores([[(c.label, c.score) for c in row.classes] for row in result.classifications], trained)
