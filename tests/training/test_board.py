import html
import json
import re
import subprocess
import sys
import time
import warnings
from http.client import HTTPConnection
from urllib.parse import urlencode

import numpy as np
import pandas as pd
import pytest

from keras_mvn import InputError, TextClassifier, tune
from keras_mvn.training.loop.board import Board
from tests.conftest import QUICK

AWKWARD_LABELS = np.array(["$5 to $10 \\x", "a|b <i>_c_", "退款"])
FIRST_RUN = "search/trial-0/run-1"


def eventually(attempt):
    deadline = time.monotonic() + 120
    while not (result := attempt()):
        assert time.monotonic() < deadline, "TensorBoard did not answer."
        time.sleep(0.2)
    return result


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tickets):
    """A search of two trials, and two runs whose labels are awkward to draw."""
    folder = tmp_path_factory.mktemp("board")
    base = TextClassifier(**QUICK, model="amvn", log_dir=folder / "logs")
    space = {"views": [2], "links": ["none"], "convolutions": [False], "gamma": {"min": 0.2, "max": 0.3}}
    tune(base, tickets.text, tickets.label, directory=folder / "search", trials=2, space=space)
    for loss in (1.0, 2.0):
        board = Board(folder / "logs")
        board.log_epoch(1, {"loss": loss}, refitting=loss > 1)
        with warnings.catch_warnings(action="error", category=UserWarning):
            board.log_confusions(1, np.array([0, 1, 2, 2, 2]), np.array([0, 1, 2, 0, 0]), AWKWARD_LABELS)
    return folder


@pytest.fixture(scope="module")
def ask(folder):
    """Asks the real TensorBoard, once it has read the logs."""
    options = "--logdir", folder / "logs", "--host", "127.0.0.1", "--port", "0", "--load_fast", "false"
    output = folder / "tensorboard.txt"
    with output.open("w") as file:
        server = subprocess.Popen([sys.executable, "-m", "tensorboard.main", *options], stdout=file, stderr=file)

    def listening():
        assert server.poll() is None, output.read_text()
        return re.search(r"http://127.0.0.1:(\d+)", output.read_text())

    def ask(route, body=None, **query):
        connection = HTTPConnection("127.0.0.1", port, timeout=60)
        connection.request("POST" if body else "GET", f"/data/{route}?{urlencode(query)}", body and json.dumps(body))
        with connection.getresponse() as response:
            content = response.read()
        connection.close()
        assert response.status == 200, content
        return json.loads(content) if "json" in response.headers["Content-Type"] else content

    def has_read_everything():
        tags = ask("plugin/scalars/tags")
        return len(tags) == 8 and all(tags.values()) and len(ask("plugin/text/tags")) == 4

    try:
        port = int(eventually(listening)[1])
        eventually(has_read_everything)
        yield ask
    finally:
        server.kill()
        server.wait()


def curve(ask, run, tag):
    return {step: value for _, step, value in ask("plugin/scalars/scalars", run=run, tag=tag)}


def test_every_loss_term_and_rate_has_a_curve(ask, folder):
    losses = "loss", "class_loss", "binary_loss", "adversarial_loss", "orthogonality_loss"
    terms = *losses, "accuracy", "discriminator_accuracy", "learning_rate", "texts_per_second"
    curves = {tag: curve(ask, f"{FIRST_RUN}/train", tag) for tag in terms}
    assert all(list(points) == [1, 2] for points in curves.values())
    assert curves["learning_rate"][2] == pytest.approx(0.003)
    assert curves["texts_per_second"][2] > 0
    weights = {"class_loss": 1, "binary_loss": 0.5, "adversarial_loss": 0.1, "orthogonality_loss": 0.1}
    assert curves["loss"][2] == pytest.approx(sum(curves[tag][2] * weight for tag, weight in weights.items()), rel=1e-4)
    base = pd.read_csv(folder / "search/trials.csv", index_col="trial").loc[0]
    for score in ("loss", "accuracy"):
        assert curve(ask, f"{FIRST_RUN}/validation", score)[base.best_epoch] == pytest.approx(base[f"val_{score}"])


def test_runs_into_one_folder_keep_their_own_curves(ask):
    assert (curve(ask, "run-1/train", "loss"), curve(ask, "run-2/refit", "loss")) == ({1: 1.0}, {1: 2.0})


def test_the_confusion_matrix_is_a_picture_and_a_table(ask):
    (image,) = ask("plugin/images/images", run=f"{FIRST_RUN}/validation", tag="confusion_matrix")
    query = dict(part.split("=") for part in image["query"].split("&"))
    assert ask("plugin/images/individualImage", **query).startswith(b"\x89PNG")
    (table,) = ask("plugin/text/text", run="run-1/validation", tag="confusion_table")
    cells = np.reshape([html.unescape(cell) for cell in re.findall(r"<td>(.*?)</td>", table["text"])], (3, 4))
    assert cells[:, 0].tolist() == [f"#{number} {label}" for number, label in enumerate(AWKWARD_LABELS, 1)]
    assert cells[:, 1:].astype(int).tolist() == [[1, 0, 0], [0, 1, 0], [2, 0, 1]]


def test_hparams_show_each_trial_with_its_scores(ask, folder):
    request = {"allowedStatuses": ["STATUS_UNKNOWN", "STATUS_SUCCESS"], "sliceSize": 10}
    groups = ask("plugin/hparams/session_groups", request)["sessionGroups"]
    table = pd.read_csv(folder / "search/trials.csv").sort_values("trial")
    assert [group["name"] for group in groups] == ["search/trial-0", "search/trial-1"]
    for group, trial in zip(groups, table.itertuples(), strict=True):
        assert group["hparams"] == {name: getattr(trial, name) for name in ("views", "links", "convolutions", "gamma")}
        scores = {metric["name"]["tag"]: metric["value"] for metric in group["metricValues"]}
        assert scores == pytest.approx({"val_loss": trial.val_loss, "val_accuracy": trial.val_accuracy})


def test_a_file_in_the_way_is_one_message(tmp_path):
    (tmp_path / "logs").touch()
    with pytest.raises(InputError, match="Cannot write logs"):
        Board(tmp_path / "logs")
