"""A saved model's life in processes that cannot import the training libraries."""

import json
import os
import pickle
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from keras_mvn import InputError, TextClassifier
from keras_mvn.runtime import Signatures
from keras_mvn.storage import open_model
from tests.conftest import EXAMPLES
from tests.test_cli import invoke, rows_of
from tests.test_storage import FIXTURES

NEVER = ["tensorflow", "tensorflow_text", "keras", "onnx", "h5py", "sklearn"]


def python(script, *arguments, without=NEVER, **options):
    blocked = f"import sys; sys.modules.update(dict.fromkeys({without}))\n"
    command = [sys.executable, "-c", blocked + script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def command(*arguments, **options):
    return python("from keras_mvn.cli import main; main()", *arguments, **options)


def test_predict_evaluate_and_explain(abstaining, tickets, tmp_path):
    abstaining.save(model := tmp_path / "m.keras")
    data = EXAMPLES / "tickets.csv"
    predicted = command("predict", model, data, "--precision", 0.6, without=[*NEVER, "scipy", "pandas", "rich"])
    labels = [row["prediction"] or None for row in rows_of(predicted.stdout)]
    assert labels == abstaining.predict(tickets.text, precision=0.6).tolist(), predicted.stderr
    scores = json.loads(command("evaluate", model, data, "--json").stdout)
    assert scores["accuracy"] == abstaining.score(tickets.text, tickets.label)
    assert "view 1" in command("explain", model, "charged twice", "--attention").stdout


def test_a_file_that_needs_tensorflow_says_so():
    result = command("explain", FIXTURES / "format_1/mvn.keras", "late")
    assert (result.returncode, "needs TensorFlow" in result.stderr) == (1, True)


FORKS = """
import multiprocessing, pickle
from keras_mvn import TextClassifier
classifier, texts = TextClassifier.load(sys.argv[1]), ["charged twice", "late parcel"] * 2000
before = classifier.predict(texts).tolist()
def in_child(_):
    try:
        return classifier.predict(texts).tolist() == before
    except ValueError as error:
        return str(error)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map(in_child, [0]), pickle.loads(pickle.dumps(classifier)).predict(texts).tolist() == before)
"""


def test_forks_and_pickles(model_file):
    result = python(FORKS, model_file, without=NEVER[:-1])
    assert result.stdout == "[True] True\n", result.stderr


def test_a_fork_refuses_at_once_what_only_tensorflow_can_run():
    classifier = TextClassifier.load(FIXTURES / "format_1/cnn.keras")
    classifier.predict(["late"])
    if not (child := os.fork()):
        signal.alarm(20)
        try:
            classifier.predict(["late"])
        except InputError as error:
            os._exit("`spawn`" not in str(error))
        finally:
            os._exit(2)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0


def test_threads_get_the_answers_of_one_and_the_file_may_go(model_file, tickets, tmp_path):
    (tmp_path / "m.keras").write_bytes(model_file.read_bytes())
    classifier = TextClassifier.load(tmp_path / "m.keras")
    (tmp_path / "m.keras").unlink()
    requests = [tickets.text[start : start + start % 7].tolist() for start in range(200)]
    with ThreadPoolExecutor(8) as callers:
        together = list(callers.map(classifier.predict_proba, requests))
    np.testing.assert_equal(together, list(map(pickle.loads(pickle.dumps(classifier)).predict_proba, requests)))
    np.testing.assert_allclose(classifier.keras_model(np.array(requests[1], object)), together[1], atol=1e-5)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_copy_of_the_texts(number, model_file, tmp_path):
    arguments = [sys.executable, "-m", "keras_mvn", "predict", model_file, "-", "-o", tmp_path / "o.csv"]
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    del environment["ORT_DISABLE_TELEMETRY"]  # The command must set it itself, or onnxruntime leaves a file.
    with subprocess.Popen(
        arguments, stdin=subprocess.PIPE, env=environment, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    ) as process:
        process.stdin.write(b"text\n" + b"a secret\n" * 100_000)
        process.stdin.flush()
        while not any(path.is_file() and path.stat().st_size for path in tmp_path.rglob("*")):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(number)
        process.stdin.close()  # Python handles a signal that comes just before a read only once that read returns.
        assert process.wait(20) == 128 + number
    assert not list(tmp_path.iterdir())


def test_an_onnx_folder_answers_alone_and_replaces_only_its_like(model_file, tickets, tmp_path):
    folder, texts = tmp_path / "new" / "onnx", ["", "zxqv", *tickets.text[:20]]
    assert "example.py" in invoke("export", model_file, folder, "--format", "onnx", "--reject-unknown", "--top-k", 2)
    script = """
import json, keras_mvn_runtime
model = keras_mvn_runtime.load()
print(json.dumps({name: getattr(model, name)(sys.argv[1:]) for name in model.outputs}, default=lambda a: a.tolist()))
"""
    answers = json.loads(python(script, *texts, without=[*NEVER, "keras_mvn", "pydantic"], cwd=folder).stdout)
    assert (answers["serving_default"]["label"][1], answers["serving_default"]["abstained"][1]) == ("", "unknown")
    own = Signatures(open_model(model_file).predictor, top_k=2)
    for name in ("top_k", "explain", "classify"):
        assert answers[name] == {output: values.tolist() for output, values in getattr(own, name)(texts).items()}

    other = TextClassifier.load(FIXTURES / "format_1/several_labels.keras")
    with pytest.raises(InputError, match="The labels differ"):
        other.export(folder, format="onnx")
    assert other.export(folder, format="onnx", allow_label_change=True) == folder
    assert json.loads((folder / "manifest.json").read_text())["multi_label"]
    assert list(folder.parent.iterdir()) == [folder]
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="notes.txt, which is no part"):
        other.export(folder, format="onnx")
    with pytest.raises(InputError, match="Only mvn and amvn"):
        TextClassifier.load(FIXTURES / "format_1/cnn.keras").export(tmp_path / "cnn", format="onnx")
