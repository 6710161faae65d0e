"""What `keras-mvn serve` adds to the protocol, whose own tests are in tests/export/test_real_server.py."""

import gzip
import hashlib
import json
import logging
import shutil
import signal
import socket
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from itertools import takewhile
from pathlib import Path

import numpy as np
import pytest

from keras_mvn import TextClassifier
from keras_mvn.runtime import Signatures
from keras_mvn.server import Server, watching
from keras_mvn.storage import open_model, read_description, save_model
from tests.export.small_models import NAMES, RANDOM_TEXTS, two_stage_model
from tests.server.clients import MODEL, Client, serve_command, wait_until

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format_1"
TEXT = "I was charged twice"
REQUEST = json.dumps({"instances": [TEXT]}).encode()
PREDICT = f"{MODEL}:predict"


@contextmanager
def serving(path, **options):
    with Server(path, port=0, name="classifier", **options) as server:
        yield Client(server.address)


@pytest.fixture(scope="module")
def limited(model_file):
    with serving(model_file, max_body_mb=1, max_texts=3, max_queue=16) as client:
        yield client


@pytest.fixture
def path(model_file, tmp_path, monkeypatch):
    """A copy of the model that a test may replace."""
    monkeypatch.setattr(watching, "POLL_SECONDS", 0.02)
    return shutil.copy(model_file, tmp_path / "tickets.keras")


def replace_with_copy(path, comment):
    """The same model in a file with other bytes."""
    with zipfile.ZipFile(shutil.copy(path, path.with_suffix(".new")), "a") as archive:
        archive.comment = comment
    path.with_suffix(".new").replace(path)


def test_it_listens_on_loopback_under_the_files_stem_and_reports_its_model(model_file, trained, tmp_path):
    with Server(shutil.copy(model_file, tmp_path / "my tickets.keras"), port=0) as server:
        assert server.url == f"http://127.0.0.1:{server.address.split(':')[1]}/v1/models/my%20tickets"
        client = Client(server.address)
        assert client.send("/v1/models/my%20tickets:predict", REQUEST).status == 200
        summary, metrics = client.send("/").body, client.send("/metrics").body
    assert summary["sha256"] == hashlib.sha256(model_file.read_bytes()).hexdigest()
    assert summary["labels"] == trained.classes_.tolist()
    assert summary["sha256"] in metrics and 'keras_mvn_texts_total{signature="serving_default"} 1.0' in metrics


def test_mistakes_at_the_start_name_their_cause(model_file, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for model, options, message in [
            (model_file, {"port": taken.getsockname()[1]}, "--port"),
            (model_file, {"name": "a:b"}, "--name"),
            (model_file, {"max_texts": 0}, "max_texts"),
            (model_file, {"effort": "most"}, "effort"),
            (model_file, {"top_k": 0}, "top_k"),
            (model_file, {"min_confidence": 95}, "min_confidence"),
            (model_file, {"precision": 2}, "precision"),
            (tmp_path / "absent.keras", {}, "absent.keras"),
        ]:
            with pytest.raises(ValueError, match=message), Server(model, **{"port": 0, **options}):
                pass


def test_it_abstains_as_predict_does(abstaining, tickets, tmp_path):
    abstaining.save(tmp_path / "abstaining.keras")
    texts = tickets.text.tolist()
    expected = [
        label or "" for label in TextClassifier.load(tmp_path / "abstaining.keras").predict(texts, precision=0.9)
    ]
    with serving(tmp_path / "abstaining.keras", precision=0.9) as client:
        assert client.ask(inputs=texts)["outputs"]["label"] == expected
    assert "" in expected and any(expected)


def test_a_released_file_with_several_labels_is_served():
    classifier, texts = TextClassifier.load(FIXTURES / "several_labels.keras"), ["win a free lunch", "see you"]
    with serving(FIXTURES / "several_labels.keras") as client:
        outputs = client.ask(inputs=texts)["outputs"]
    np.testing.assert_allclose(outputs["probabilities"], classifier.predict_proba(texts), atol=1e-5)
    assert [set(row) - {""} for row in outputs["labels"]] == list(map(set, classifier.predict(texts)))


def test_each_effort_answers_as_the_runtime_does(model_file, tmp_path):
    path, description = tmp_path / "two.keras", read_description(model_file).model_copy(update={"labels": NAMES})
    save_model(path, two_stage_model(tmp_path, multi_label=True), description)
    texts, predictor = list(RANDOM_TEXTS), open_model(path).predictor
    assert 0 < predictor.predict(texts, "auto").passed_on.mean() < 1
    for effort in ("fast", "auto", "full"):
        with serving(path, effort=effort) as client:
            outputs = client.ask(inputs=texts)["outputs"]
        expected = Signatures(predictor, effort=effort).serving_default(texts)
        assert outputs.keys() == expected.keys()
        assert outputs["labels"] == expected["labels"].tolist()
        np.testing.assert_allclose(outputs["probabilities"], expected["probabilities"], atol=1e-6)


def test_too_many_texts_are_refused(limited):
    assert len(limited.ask(instances=[TEXT] * 3)["predictions"]) == 3
    reply = limited.send(PREDICT, {"instances": [TEXT] * 4})
    assert reply.status == 400 and "--max-texts" in reply.body["error"]


def test_a_body_over_the_limit_is_refused_however_it_is_sent(limited):
    largest, huge = REQUEST.ljust(2**20), REQUEST.ljust(20 * 2**20)
    zipped = {"Content-Encoding": "gzip"}
    assert limited.send(PREDICT, largest).status == limited.send(PREDICT, gzip.compress(largest), zipped).status == 200
    assert limited.send(PREDICT, REQUEST, zipped).status == 400
    for reply in (
        limited.send(PREDICT, huge),
        limited.send(PREDICT, iter([largest, b" "])),
        limited.send(PREDICT, gzip.compress(huge), zipped),
        limited.send(PREDICT, b"", {"Content-Length": str(2**40)}),
    ):
        assert reply.status == 413 and "--max-body-mb" in reply.body["error"]


def test_a_body_with_a_byte_order_mark_or_in_another_encoding_is_answered(limited):
    assert limited.send(PREDICT, b"\xef\xbb\xbf" + REQUEST).body == limited.send(PREDICT, REQUEST).body
    assert limited.send(PREDICT, '{"instances": ["café"]}'.encode("cp1252")).status == 200


def test_a_full_queue_answers_503_while_predictions_go_on(limited, monkeypatch):
    explain, started, go = Signatures.explain, threading.Event(), threading.Event()
    monkeypatch.setattr(Signatures, "explain", lambda *a: (started.set(), go.wait(30), explain(*a))[-1])
    body = {"signature_name": "explain", "instances": [TEXT]}
    with ThreadPoolExecutor() as callers:
        held = callers.submit(limited.send, PREDICT, body)
        assert started.wait(30)
        refused, predicted = limited.send(PREDICT, body), limited.send(PREDICT, REQUEST)
        go.set()
    assert (held.result().status, refused.status, predicted.status) == (200, 503, 200)
    assert refused.headers["Retry-After"] == "1" and list(refused.body) == ["error"]


def test_no_text_reaches_the_log_or_an_error(limited, monkeypatch, caplog):
    secret = "hunter" + str(2)
    monkeypatch.setattr(logging.getLogger("keras_mvn"), "propagate", True)
    monkeypatch.setattr(Signatures, "top_k", lambda _, texts: int(texts[0]))
    bodies = [{"inputs": [secret]}, {"inputs": [[secret]]}, f'["{secret}'.encode()]
    with caplog.at_level(logging.DEBUG):
        replies = [limited.send(PREDICT, body) for body in (*bodies, {"signature_name": "top_k", "inputs": [secret]})]
    assert [reply.status for reply in replies] == [200, 400, 400, 500]
    assert "ValueError" in caplog.text and secret not in caplog.text + str(replies)


def test_replacements_are_taken_up_without_dropping_a_request(path):
    stop = threading.Event()

    def keep_asking(client):
        return {client.send(PREDICT, REQUEST).status for _ in takewhile(lambda _: not stop.is_set(), range(100_000))}

    with serving(path) as client, ThreadPoolExecutor() as callers:
        statuses = [callers.submit(keep_asking, client) for _ in range(2)]
        try:
            for version in (2, 3):
                replace_with_copy(path, b"%d" % version)
                wait_until(lambda: client.send(f"{MODEL}/versions/{version}").status == 200)  # noqa: B023
        finally:
            stop.set()
        assert [each.result() for each in statuses] == [{200}] * 2
        assert client.send("/").body["sha256"] == hashlib.sha256(path.read_bytes()).hexdigest()
        assert client.send(f"{MODEL}/versions/1:predict", REQUEST).status == 404


def test_a_bad_replacement_leaves_the_old_model_serving(path):
    original = path.read_bytes()
    changes = [
        ("damaged", lambda: path.write_bytes(original[: len(original) // 2])),
        ("Cannot read", path.unlink),
        ("--allow-label-change", lambda: shutil.copy(FIXTURES / "mvn.keras", path)),
    ]
    with serving(path) as client:
        before = client.ask(instances=[TEXT])
        for message, change in changes:
            change()
            wait_until(lambda: message in client.send("/").body["refused"])  # noqa: B023
            assert client.ask(instances=[TEXT]) == before
            served, refused = client.send(MODEL).body["model_version_status"]
            assert (served["version"], served["state"], refused["state"]) == ("1", "AVAILABLE", "END")
            assert "keras_mvn_model_refused 1.0" in client.send("/metrics").body
        path.write_bytes(original)
        wait_until(lambda: client.send(MODEL).body["model_version_status"] == [served])


def test_other_labels_are_taken_up_when_allowed(path):
    with serving(path, allow_label_change=True) as client:
        shutil.copy(FIXTURES / "mvn.keras", path)
        wait_until(lambda: client.send("/").body["version"] == 2)
        assert client.ask(inputs=[TEXT])["outputs"]["label"] == TextClassifier.load(path).predict([TEXT]).tolist()


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_the_command_needs_no_tensorflow_and_finishes_its_requests_before_it_stops(model_file, stop):
    script = "import sys; sys.modules['tensorflow'] = None; import keras_mvn.cli; keras_mvn.cli.main()"

    def refuses_connections():
        with suppress(ConnectionError):
            return not client.send("/")
        return True

    with (
        serve_command(model_file, python_options=["-c", script]) as (client, process),
        closing(HTTPConnection(client.address, timeout=30)) as unfinished,
    ):
        unfinished.request("POST", PREDICT, REQUEST[:5], {"Content-Length": str(len(REQUEST))})
        client.ask(signature_name="explain", instances=[TEXT])
        process.send_signal(stop)
        wait_until(refuses_connections)
        unfinished.send(REQUEST[5:])
        assert unfinished.getresponse().status == 200
        assert (process.wait(30), process.stderr.read()) == (0, "Stopped.\n")
