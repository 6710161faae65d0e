"""REST, gRPC and Classify against tensorflow_model_server itself, with the batching and metrics of `serving/`."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import NamedTuple

import grpc
import numpy as np
import pytest
from tensorflow_serving.apis.classification_pb2 import ClassificationRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from keras_mvn.export.requests import as_example
from tests.export.recipes import SERVING, image_flags

TEXTS = ["I was charged twice", "great film", ""]
MODEL = "/v1/models/classifier"


class Server(NamedTuple):
    grpc: str
    rest: str

    def fetch(self, path, body=None):
        with urllib.request.urlopen(f"http://{self.rest}{path}", body and json.dumps(body).encode(), 30) as response:
            return response.read().decode()

    def ask(self, method, **body):
        return json.loads(self.fetch(f"{MODEL}:{method}", body))


def docker(*arguments):
    return subprocess.check_output(["docker", *arguments], text=True).strip()


@contextmanager
def in_docker(versions):
    image = docker("build", "--quiet", "--build-context", f"versions={versions}", SERVING)
    container = docker("run", "--detach", "-p", "127.0.0.1::8500", "-p", "127.0.0.1::8501", image)
    try:
        yield Server(docker("port", container, "8500"), docker("port", container, "8501"))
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
            yield Server(*(f"127.0.0.1:{port}" for port in ports))
        finally:
            process.kill()


@pytest.fixture(scope="module")
def server(request):
    if shutil.which("tensorflow_model_server"):
        start = on_path
    elif shutil.which("docker") and subprocess.run(["docker", "info"], capture_output=True).returncode == 0:
        start = in_docker
    else:
        stop = pytest.fail if os.environ.get("REQUIRE_TF_SERVING") else pytest.skip
        stop("tensorflow_model_server is not on PATH, and no Docker engine answers.")
    with start(request.getfixturevalue("exported").parent) as server:
        for _ in range(120):
            with suppress(OSError):
                server.fetch(f"{MODEL}/metadata")
                break
            time.sleep(0.5)
        else:
            pytest.fail("The server did not load the export.")
        yield server


def test_rest_requests_of_one_and_three_texts_batched_together(server, trained):
    requests = [TEXTS[:1], TEXTS] * 16
    with ThreadPoolExecutor(8) as callers:
        replies = list(callers.map(lambda texts: server.ask("predict", instances=texts)["predictions"], requests))
    for texts, rows in zip(requests, replies, strict=True):
        np.testing.assert_allclose([row["probabilities"] for row in rows], trained.predict_proba(texts), atol=1e-5)


def test_rest_top_k(server, trained):
    rows = server.ask("predict", signature_name="top_k", instances=TEXTS)["predictions"]
    assert [row["labels"] for row in rows] == trained.classes_[
        np.argsort(-trained.predict_proba(TEXTS))[:, :2]
    ].tolist()


def test_classify_over_rest_and_grpc(server, trained):
    over_rest = server.ask("classify", signature_name="classify", examples=[{"text": text} for text in TEXTS])
    request = ClassificationRequest(model_spec={"name": "classifier", "signature_name": "classify"})
    request.input.example_list.examples.extend(as_example(text.encode()) for text in TEXTS)
    with grpc.insecure_channel(server.grpc) as channel:
        result = PredictionServiceStub(channel).Classify(request, timeout=30).result
    over_grpc = [[(entry.label, entry.score) for entry in row.classes] for row in result.classifications]
    for rows in (over_rest["results"], over_grpc):
        scores = [[dict(row)[label] for label in trained.classes_] for row in rows]
        np.testing.assert_allclose(scores, trained.predict_proba(TEXTS), atol=1e-5)


@pytest.mark.parametrize("protocol", ["rest", "grpc"])
def test_clients(server, trained, protocol):
    command = [sys.executable, SERVING / f"clients/{protocol}_client.py", "--server", getattr(server, protocol), *TEXTS]
    rows = [json.loads(line) for line in subprocess.check_output(command).splitlines()]
    assert [row["label"] for row in rows] == trained.predict(TEXTS).tolist()


def test_metrics_count_requests(server):
    server.ask("predict", instances=TEXTS)
    assert ":tensorflow:serving:request_count" in server.fetch("/metrics")
