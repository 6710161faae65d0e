import copy
import gc
import os
import signal
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# The tests run side by side, and their models are too small to gain from more threads.
for variable in ("TF_NUM_INTRAOP_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.

EXAMPLES = Path(__file__).parents[1] / "examples"
SMALL = {"vectors": "none", "embedding_dim": 16, "view_dim": 8, "selector_dim": 4, "hidden_dim": 16, "lstm_dim": 6}
QUICK = {**SMALL, "context_dim": 6, "filters": 6, "epochs": 2, "refit": False}


def with_curve(report, curve):
    scores = replace(report.at(), precision_curve=curve, rows=curve[-1][1] if curve else 0)
    return replace(report, efforts={"fast": scores})


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Keeps the package's caches out of the user's, but leaves the model hub's where it is."""
    os.environ.setdefault("HF_HOME", str(Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "huggingface")))
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="module", autouse=True)
def quick_garbage_collection():
    """Traced graphs leave millions of objects behind, and every later collection would walk through all of them."""
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def tickets():
    return pd.read_csv(EXAMPLES / "tickets.csv")


@pytest.fixture(scope="session")
def trained(tickets):
    """A small classifier of the example tickets. Tests must not change it."""
    from keras_mvn import TextClassifier, read_examples

    return TextClassifier(**{**QUICK, "refit": None}).fit(read_examples(EXAMPLES / "tickets.csv"))


@pytest.fixture(scope="session")
def model_file(trained, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "tickets.keras"
    trained.save(path)
    return path


@pytest.fixture(scope="session")
def abstaining(trained, tickets):
    """The same classifier, had its validation rows been right from its median confidence up, and wrong below."""
    median = float(pd.Series(trained.predict_proba(tickets.text).max(axis=1)).median())
    classifier = copy.copy(trained)
    classifier.report_ = with_curve(trained.report_, [(median, 100, 100), (0.2, 200, 100)])
    return classifier
