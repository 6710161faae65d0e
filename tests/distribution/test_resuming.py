"""Checkpoints on one device. Dropout is on, so its random state must survive too."""

import logging
import signal

import numpy as np
import pytest

from keras_mvn import TextClassifier
from keras_mvn.errors import InputError
from keras_mvn.training import checkpoints
from keras_mvn.training.network_fit import NetworkFitter
from tests.distribution.interruptions import in_epoch, signalled
from tests.distribution.runs import TINY, flat, make_trainer, run_alone, train_command

SETTINGS = {**TINY, "ngrams": True, "epochs": 3, "batch_size": 8, "token_dropout": 0.1, "refit": True}


def weights(model):
    return flat(model.get_weights())


def stop(when, **settings):
    trainer = make_trainer(**SETTINGS | settings)
    with signalled(signal.SIGTERM, when), pytest.raises(SystemExit, match="143"):
        trainer.select()
        trainer.finish()
    return trainer.state


@pytest.fixture(autouse=True)
def messages(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("keras_mvn"), "propagate", True)
    caplog.set_level(logging.INFO, "keras_mvn")


@pytest.fixture(scope="module")
def uninterrupted():
    trainer = make_trainer(**SETTINGS)
    trainer.select()
    return trainer.finish()


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    """The checkpoint of a command that was killed in its second epoch."""
    folder = tmp_path_factory.mktemp("killed")
    run = run_alone(["-m", "tests.distribution.interruptions", 2, *train_command(SETTINGS)], folder)
    assert run.status == -signal.SIGKILL, run.messages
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
    trainer = make_trainer(**SETTINGS, checkpoint=path)
    assert trainer.state.refitting and trainer.state.step == stopped.step
    assert caplog.text.count("Resuming at epoch 2") == 2
    trainer.select()
    resumed = trainer.finish()
    np.testing.assert_array_equal(weights(resumed.model), weights(uninterrupted.model))
    assert resumed.report.history[-1] == uninterrupted.report.history[-1]


def test_a_long_epoch_is_saved_as_it_goes(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", -1)
    settings = {**SETTINGS, "ngrams": False, "checkpoint": tmp_path / "checkpoint"}
    with signalled(signal.SIGINT, in_epoch(1)), pytest.raises(KeyboardInterrupt):
        make_trainer(**settings).select()
    state = make_trainer(**settings).state
    assert state.epoch == 0 and state.step > 0


@pytest.mark.parametrize("change", [{"rows": -1}, {"learning_rate": 0.001}], ids=["data", "setting"])
def test_a_change_starts_afresh(checkpoint, change, caplog):
    assert make_trainer(**SETTINGS | change, checkpoint=checkpoint).state.epoch == 0
    assert "other data or settings" in caplog.text


def test_a_setting_of_the_run_alone_does_not(checkpoint):
    assert make_trainer(**SETTINGS, strategy="single", progress=False, checkpoint=checkpoint).state.epoch == 1


def test_a_damaged_checkpoint_starts_afresh(checkpoint, caplog):
    checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    assert make_trainer(**SETTINGS, checkpoint=checkpoint).state.epoch == 0
    assert "damaged" in caplog.text


def test_another_file_is_not_replaced(tmp_path):
    (tmp_path / "notes").write_text("Keep this.")
    with pytest.raises(InputError, match="not a checkpoint"):
        make_trainer(checkpoint=tmp_path / "notes")
