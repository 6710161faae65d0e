"""Two worker processes on loopback. One run survives a series of mishaps, and must end as if it had had none."""

import re
import signal

import numpy as np
import pytest

from keras_mvn import TextClassifier
from tests.distribution.runs import NO_DROPOUT, TICKETS, TINY, flat, run_workers, train_command

pytestmark = pytest.mark.slow

STOPS_EARLY = {"epochs": 12, "patience": 1, "learning_rate": 0.01}
# 306 rows in batches of 5: every batch splits unevenly, and the last leaves a worker with nothing.
SETTINGS = {**TINY, **NO_DROPOUT, **STOPS_EARLY, "batch_size": 5, "refit": True, "validation_share": 0.15}
COMMAND = train_command({**SETTINGS, "log_dir": "logs"})
SAME_RUN_IN_PYTHON = f"""
from keras_mvn import TextClassifier, read_examples
from keras_mvn.cli import console
console.show_messages()
classifier = TextClassifier(**{SETTINGS}, log_dir="logs", checkpoint=".model.keras.checkpoint")
classifier.fit(read_examples({str(TICKETS)!r})).save("model.keras")
classifier.export("served")
"""


def names_in(folder):
    return {path.name for path in folder.iterdir()}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return [tmp_path_factory.mktemp(name) for name in ("chief", "other")]


@pytest.fixture(scope="module")
def mishaps(folders):
    """How each worker ended, and the files that it left."""
    return run_workers(["-m", "tests.distribution.worker_mishaps", *COMMAND], folders), list(map(names_in, folders))


@pytest.fixture(scope="module")
def repeated(mishaps, folders):
    runs = run_workers(["-c", SAME_RUN_IN_PYTHON], folders)
    assert [run.status for run in runs] == [0, 0], [run.messages for run in runs]
    return runs


def test_differing_data_is_refused_on_both(mishaps):
    for run in mishaps[0]:
        assert "data or settings differ" in run.output.splitlines()[0]


def test_sigterm_is_not_ignored_outside_training(mishaps):
    for run in mishaps[0]:
        assert "Ended outside training." in run.output


def test_sigterm_to_one_stops_both_at_a_checkpoint(mishaps):
    for run in mishaps[0]:
        assert run.output.splitlines()[-1] == "143", run.messages
        assert "Resuming at epoch 2, step 32." in run.messages


def test_the_survivor_of_a_killed_worker_says_what_to_do(mishaps):
    killed, survivor = mishaps[0]
    assert (killed.status, survivor.status) == (-signal.SIGKILL, 1), survivor.messages
    assert "Error: Another worker stopped." in survivor.messages and "Traceback" not in survivor.messages


def test_only_the_chief_writes(mishaps, repeated, folders):
    assert mishaps[1] == [{"logs", ".model.keras.checkpoint"}, set()]
    assert list(map(names_in, folders)) == [{"logs", "model.keras", "served"}, set()]


def test_the_workers_resume_and_stop_early_together(repeated):
    chiefs, others = ([line for line in run.messages.splitlines() if "epoch" in line] for run in repeated)
    assert chiefs == others and chiefs[0] == "Resuming at epoch 3, step 0."
    assert 2 < int(re.match(r"Trained the network for (\d+) epochs", chiefs[1])[1]) < SETTINGS["epochs"]


def test_the_model_is_that_of_one_process(repeated, folders, tickets):
    shared = TextClassifier.load(folders[0] / "model.keras")
    alone = TextClassifier(**SETTINGS).fit(tickets.text, tickets.label)
    assert shared.report_.refitted and shared.report_.epochs == alone.report_.epochs
    # The second epoch's training scores cover only the steps after its interruption.
    for history in (shared.report_.history, alone.report_.history):
        del history[1]["loss"], history[1]["accuracy"]
    assert shared.report_.history == [pytest.approx(logs, abs=1e-4) for logs in alone.report_.history]
    (table, *rest), (expected_table, *expected) = (each.keras_model.network.get_weights() for each in (shared, alone))
    np.testing.assert_allclose(table, expected_table, rtol=1e-3, atol=1e-4)  # It is rounded to float16.
    np.testing.assert_allclose(flat(rest), flat(expected), rtol=0, atol=1e-4)
