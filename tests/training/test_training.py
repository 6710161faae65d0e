import itertools
import logging
import random
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import softmax

from keras_mvn import InputError, TextClassifier
from keras_mvn.config import Settings
from keras_mvn.data import MemoryExamples, ReadOptions, read_examples
from keras_mvn.training.blend import fit_blend
from keras_mvn.training.branches import ngram_fit
from keras_mvn.training.loop import progress
from keras_mvn.workflows.fitting import fresh_job
from tests.conftest import QUICK, SMALL


@pytest.fixture(scope="module")
def job(tickets):
    return fresh_job(MemoryExamples(tickets.text, tickets.label), None, Settings(**SMALL))


def test_the_same_seed_gives_the_same_model_and_leaves_global_state_alone(trained, tickets):
    state, expected = random.getstate(), trained.predict_proba(tickets.text)
    again = TextClassifier(**trained.get_params()).fit(tickets.text, tickets.label)
    np.testing.assert_array_equal(again.predict_proba(tickets.text), expected)
    assert random.getstate() == state
    again.set_params(seed=1).fit(tickets.text, tickets.label)
    assert not np.allclose(again.predict_proba(tickets.text), expected)


def test_stops_early_and_keeps_the_best_weights(tickets):
    training, validation = tickets[:280], tickets[280:]
    classifier = TextClassifier(**SMALL, ngrams=False, learning_rate=0.03, patience=2)
    report = classifier.fit(training.text, training.label, validation=(validation.text, validation.label)).report_
    losses = [epoch.get("val_loss", np.inf) for epoch in report.history]
    assert report.epochs == np.argmin(losses) + 1 < len(losses) < 40
    assert (report.training_rows, report.validation_rows, report.refitted) == (280, 80, False)
    model = classifier.keras_model  # Its logits, because the probabilities of unknown texts are lowered.
    ids = model.tokenizer(validation.text.to_numpy(object))
    probabilities = softmax(model.fast_logits(model.network.logits(ids), ids), axis=1)
    right = probabilities[validation.label.to_numpy()[:, None] == classifier.classes_]
    assert -np.log(right).mean() == pytest.approx(min(losses), abs=1e-3)


def test_one_row_a_class_trains_without_validation():
    classifier = TextClassifier(**SMALL).fit(["late parcel", "wrong bill"], ["delivery", "billing"])
    assert classifier.report_.validation_accuracy is None
    assert classifier.predict(["late parcel", "wrong bill"]).tolist() == ["delivery", "billing"]


def test_a_deciding_word_past_the_limit_is_reported_and_the_default_limit_reaches_it(caplog):
    texts = [f"{row} " + "so " * 300 + ["good", "bad"][row % 2] for row in range(20)]
    labels = [row % 2 for row in range(20)]
    short = TextClassifier(**QUICK, max_tokens=50).fit(texts, labels)
    assert short.report_.cut_texts == 20
    assert "20 of 20 texts were cut at max_tokens=50" in caplog.text
    short.predict(texts[:3])
    assert "3 texts were cut" in caplog.text
    default = TextClassifier(**QUICK).fit(texts, labels)
    assert default.report_.cut_texts == 0
    assert default.predict(["so " * 300 + "good", "so " * 300 + "bad"]).tolist() == [0, 1]


def test_private_data_stays_out_of_the_model_file(tickets, tmp_path):
    planted = " Write to quillon.marsh@zephyrpost.example, card 4929 7731 0588 6642 or 4929773105886642."
    texts = [text + planted * (row % 9 == 0) + " xylophonist" * (row == 1) for row, text in enumerate(tickets.text)]
    TextClassifier(**QUICK).fit(texts, tickets.label).save(tmp_path / "model.keras")
    with zipfile.ZipFile(tmp_path / "model.keras") as archive:
        content = b"".join(archive.read(name) for name in archive.namelist())
    assert b"\\nrefund\\n" in content
    for secret in (b"quillon", b"zephyrpost", b"4929773105886642", b"\\n7731", b"xylophonist"):
        assert secret not in content


def test_class_weights_move_the_decision():
    texts = ["hello"] * 100
    labels = ["rare" if row % 20 == 0 else "common" for row in range(100)]
    rare = {
        str(weight): TextClassifier(**QUICK, class_weight=weight).fit(texts, labels).predict_proba(["hello"])[0, 1]
        for weight in (None, {"rare": 200})
    }
    assert rare["None"] < 0.5 < rare["{'rare': 200}"]


def test_balanced_weights_sum_alike_and_unknown_names_are_refused():
    examples = MemoryExamples(["a", "b", "c", "d"], ["x", "x", "x", "y"])
    data = fresh_job(examples, None, Settings(**SMALL, class_weight="balanced")).rows
    np.testing.assert_allclose(data.weights, [2 / 3, 2 / 3, 2 / 3, 2], rtol=1e-6)
    with pytest.raises(InputError, match="names 'z'"):
        fresh_job(examples, None, Settings(**SMALL, class_weight={"z": 2}))


def test_batches_hold_every_row_once_with_its_own_tokens(job, tickets):
    batches = job.corpus.shuffled_batches(job.rows.training, 16, np.random.default_rng(0))
    np.testing.assert_array_equal(np.sort(np.concatenate(batches)), job.rows.training)
    expected = job.reader.tokenizer(tickets.text.to_numpy(object)[batches[0]])
    np.testing.assert_array_equal(np.trim_zeros(job.corpus.padded(batches[0]), "b", axis=1), expected)


@pytest.mark.parametrize("limits", [{"TOKENS_PER_SHARD": 3000}, {"MAX_BYTES": 12_500}, {"LONG_TEXT": 0}])
def test_the_ngram_branch_learns_in_shards_within_a_budget_and_from_presence(limits, job, monkeypatch):
    for name, value in limits.items():
        monkeypatch.setattr(ngram_fit, name, value)
    fit, rows = ngram_fit.fit_ngrams(job, job.rows.training), job.rows.training
    for name, logits in fit.logits(job.corpus, rows).items():
        assert (logits.argmax(axis=1) == job.rows.labels[rows]).mean() > 0.8
        layer = fit.layer({other: other == name for other in fit.tables})
        np.testing.assert_allclose(layer(job.corpus.padded(rows)), logits, atol=5e-3)
    assert list(fit.tables) == ["svm", "naive_bayes"]


def test_the_ngram_branch_is_pruned_to_its_budget(job, monkeypatch):
    def saved_bytes():
        layer = ngram_fit.fit_ngrams(job, job.rows.training).layer({"svm": 1, "naive_bayes": 1})
        return layer.table.numpy()[1:].astype(np.float16).nbytes + len(layer.get_config()["keys"])

    assert saved_bytes() > 25_000
    monkeypatch.setattr(ngram_fit, "MAX_BYTES", 12_500)
    assert 12_000 < saved_bytes() <= 12_500


def test_the_blend_recovers_known_weights():
    generator = np.random.default_rng(0)
    branches = generator.normal(size=(3, 20_000, 4))
    labels = (
        softmax(np.tensordot([2, 0.3, 1], branches, 1), axis=1).cumsum(axis=1) < generator.random((20_000, 1))
    ).sum(axis=1)
    blend = fit_blend(
        dict(zip("abc", branches, strict=True)), np.eye(4)[labels], np.ones(20_000), dict.fromkeys("abc", 1)
    )
    assert blend.weights == pytest.approx({"a": 2, "b": 0.3, "c": 1}, abs=0.05)


@pytest.mark.parametrize("option", ["group_column", "date_column"])
def test_a_column_decides_the_split(option, tickets, tmp_path):
    tickets.assign(week=np.arange(360) // 18).rename(columns={"label": "queue"}).to_csv(
        tmp_path / "in.csv", index=False
    )
    examples = read_examples(tmp_path / "in.csv", ReadOptions(**{option: "week"}))
    data = fresh_job(examples, None, Settings(**SMALL)).rows
    weeks = set(data.validation // 18)
    assert (len(weeks), len(data.validation), weeks == {17, 18, 19}) == (3, 54, option == "date_column")


def test_a_long_run_says_once_how_long_it_will_take(monkeypatch, caplog):
    clock = itertools.count(0, 6)  # Three seconds a step.
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    monkeypatch.setattr(logging.getLogger("keras_mvn"), "propagate", True)
    caplog.set_level(logging.INFO, "keras_mvn")
    forecast = progress.Forecast(steps_per_epoch=100, most_steps=412)
    for _ in range(20):
        forecast.count(2)
    assert caplog.messages == ["Expect about 5.0 minutes an epoch, and up to 20 minutes for all epochs."]
