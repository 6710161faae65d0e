"""Checkpoints on one device. Dropout is on, so its random state must survive too."""

import logging
import signal

import numpy as np
import pytest

from keras_mvn import TextClassifier
from keras_mvn.errors import InputError
from keras_mvn.training.loop import checkpoints
from keras_mvn.training.loop.checkpoints import Checkpoints
from keras_mvn.training.loop.steps import NetworkFitter
from keras_mvn.training.run import run
from tests.distribution.interruptions import in_epoch, signalled
from tests.distribution.runs import TICKETS, TINY, flat, make_job, run_alone, train_command
from tests.test_cli import invoke

SETTINGS = {**TINY, "ngrams": True, "epochs": 3, "batch_size": 8, "token_dropout": 0.1, "refit": True}
SETTINGS["validation_share"] = 0.15  # Stated, so that nothing is cross-fitted.


def weights(model):
    return flat(model.get_weights())


def saved_state(**settings):
    """The network's state in the checkpoint, or None if a run with these settings would start afresh."""
    return Checkpoints(make_job(**SETTINGS | settings)).states.get("network")


def stop(when, **settings):
    job = make_job(**SETTINGS | settings)
    progress = Checkpoints(job)
    with signalled(signal.SIGTERM, when), pytest.raises(SystemExit, match="143"):
        run(job, checkpoints=progress)
    return progress.states["network"]


@pytest.fixture(autouse=True)
def messages(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("keras_mvn"), "propagate", True)
    caplog.set_level(logging.INFO, "keras_mvn")


@pytest.fixture(scope="module")
def uninterrupted():
    return run(make_job(**SETTINGS)).trained


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    """The checkpoint of a command that was killed in its second epoch."""
    folder = tmp_path_factory.mktemp("killed")
    ended = run_alone(["-m", "tests.distribution.interruptions", 2, *train_command(SETTINGS)], folder)
    assert ended.status == -signal.SIGKILL, ended.messages
    (file,) = folder.iterdir()
    return file


@pytest.fixture
def checkpoint(killed, tmp_path):
    (tmp_path / killed.name).write_bytes(killed.read_bytes())
    return tmp_path / killed.name


def test_a_killed_run_resumes_to_the_same_model(checkpoint, tickets, uninterrupted, caplog):
    classifier = TextClassifier(**SETTINGS, checkpoint=checkpoint).fit(tickets.text, tickets.label)
    assert "Resuming at epoch 2, step 0." in caplog.text
    np.testing.assert_array_equal(weights(classifier.keras_model), weights(uninterrupted.model))
    assert classifier.report_ == uninterrupted.report


def test_a_failed_save_costs_no_training(checkpoint, tickets, uninterrupted, monkeypatch):
    folder = checkpoint.parent
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_EPOCHS", 0)
    with pytest.raises(InputError):
        TextClassifier(**SETTINGS, checkpoint=checkpoint).fit(tickets.text, tickets.label).save(folder / "no/m.keras")
    monkeypatch.setattr(NetworkFitter, "run_steps", None)
    classifier = TextClassifier(**SETTINGS, checkpoint=checkpoint).fit(tickets.text, tickets.label)
    np.testing.assert_array_equal(weights(classifier.keras_model), weights(uninterrupted.model))
    classifier.save(folder / "m.keras")
    assert list(folder.iterdir()) == [folder / "m.keras"]
    checkpoint.write_text("another run's")
    classifier.save(folder / "m.keras")
    assert checkpoint.exists()


def test_sigterm_in_mid_epoch_and_in_the_refit_loses_no_step(tmp_path, uninterrupted, caplog):
    path, handler = tmp_path / "checkpoint", signal.getsignal(signal.SIGTERM)
    for when in (in_epoch(2), in_epoch(2, refitting=True)):
        stopped = stop(when, checkpoint=path)
        assert stopped.step > 0 and stopped.epoch == 1 and signal.getsignal(signal.SIGTERM) == handler
    state = saved_state(checkpoint=path)
    assert state.refitting and state.step == stopped.step
    assert caplog.text.count("Resuming at epoch 2") == 2
    resumed = run(make_job(**SETTINGS, checkpoint=path)).trained
    np.testing.assert_array_equal(weights(resumed.model), weights(uninterrupted.model))
    assert resumed.report.history[-1] == uninterrupted.report.history[-1]


def test_short_epochs_are_not_all_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_EPOCHS", 3600)
    settings = {**SETTINGS, "ngrams": False, "checkpoint": tmp_path / "checkpoint"}
    run(make_job(**settings), only_score=True)
    assert saved_state(**settings).epoch == 1


def test_a_long_epoch_is_saved_as_it_goes(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", -1)
    settings = {**SETTINGS, "ngrams": False, "checkpoint": tmp_path / "checkpoint"}
    with signalled(signal.SIGINT, in_epoch(1)), pytest.raises(KeyboardInterrupt):
        run(make_job(**settings))
    state = saved_state(**settings)
    assert state.epoch == 0 and state.step > 0


@pytest.mark.parametrize("change", [{"rows": -1}, {"learning_rate": 0.001}], ids=["data", "setting"])
def test_a_change_starts_afresh(checkpoint, change, caplog):
    assert saved_state(**change, checkpoint=checkpoint) is None
    assert "other data or settings" in caplog.text


def test_a_setting_of_the_run_alone_does_not(checkpoint):
    assert saved_state(strategy="single", progress=False, checkpoint=checkpoint).epoch == 1


def test_a_damaged_checkpoint_starts_afresh(checkpoint, caplog):
    checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    assert saved_state(checkpoint=checkpoint) is None
    assert "damaged" in caplog.text


def test_another_file_is_not_replaced(tmp_path):
    (tmp_path / "notes").write_text("Keep this.")
    with pytest.raises(InputError, match="not a checkpoint"):
        saved_state(checkpoint=tmp_path / "notes")


def test_the_model_cannot_be_its_own_checkpoint(tickets, tmp_path):
    path = tmp_path / "m.keras"
    with pytest.raises(InputError, match="m.keras"):
        invoke("train", TICKETS, "-o", path, "--set", f"checkpoint={path}")
    assert not list(tmp_path.iterdir())
    classifier = TextClassifier(**TINY, checkpoint=path).fit(tickets.text[:40], tickets.label[:40])
    with pytest.raises(InputError, match="m.keras"):
        classifier.save(path)
