"""Training a model with an encoder stage, on a tiny random encoder."""

import numpy as np
import pytest
import tensorflow as tf

from keras_mvn import InputError, TextClassifier, audit
from keras_mvn.config import Settings
from keras_mvn.data import MemoryExamples
from keras_mvn.training import calibration, gate
from keras_mvn.training.branches import encoder_head
from keras_mvn.training.branches.embeddings import Embedder
from keras_mvn.training.preparation import default_effort
from keras_mvn.training.run import run
from keras_mvn.workflows.fitting import fresh_job
from tests.conftest import QUICK
from tests.encoders.tiny import write_encoder
from tests.test_cli import invoke
from tests.workflows.test_audit import SETTINGS


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_encoder(tmp_path_factory.mktemp("encoder"), "bert")


@pytest.fixture(scope="module")
def two_stages(folder, tickets, tmp_path_factory):
    """The file that the command saved, and what it printed."""
    path = tmp_path_factory.mktemp("stages") / "m.keras"
    tickets.to_csv(path.with_name("in.csv"))
    return path, invoke("train", path.with_name("in.csv"), "-o", path, "--set", f"frozen_encoder={folder}", *SETTINGS)


def job_for(tickets, folder):
    return fresh_job(MemoryExamples(tickets.text, tickets.label), None, Settings(**QUICK, frozen_encoder=folder))


@pytest.mark.parametrize(
    ("settings", "effort"),
    [
        ({}, "auto"),
        ({"model": "amvn"}, "auto"),
        ({"encoder": "a name"}, "full"),
        ({"vectors": "none", "effort": "auto"}, "auto"),
        *(({name: value}, "fast") for name, value in [("vectors", "none"), ("ngrams", False), ("model", "han")]),
    ],
)
def test_default_efforts(settings, effort):
    assert default_effort(Settings(**settings)) == effort


def test_train_ends_with_a_row_for_each_effort(two_stages):
    path, shown = two_stages
    report, rows = TextClassifier.load(path).report_, [line.split() for line in shown.splitlines()]
    assert ["fast", f"{report.at('fast').accuracy:.1%}", "0%"] in [row[:3] for row in rows]
    assert ["auto", "(default)", f"{report.at('full').accuracy:.1%}", "100%"] in [row[:4] for row in rows]


def test_a_frozen_encoders_answer_shows_the_fast_stages_attention(two_stages):
    classifier = TextClassifier.load(two_stages[0])
    fast, full = (classifier.explain(["You charged me twice"], effort=effort)[0] for effort in ("fast", "full"))
    assert (full.stage, full.attention["view 1"]) == ("encoder", fast.attention["view 1"])


def test_the_scores_at_each_effort_are_those_of_the_finished_model(folder, tickets):
    tickets = tickets[~tickets.text.str.contains("\n")]  # The finished model would drop their greetings.
    job = job_for(tickets, folder)
    trained, held = run(job).trained, tickets.iloc[job.rows.validation]
    for effort, scores in trained.report.efforts.items():
        probabilities = trained.model.probabilities(tf.constant(held.text), effort).numpy()
        assert scores.precision_curve[0][0] == pytest.approx(probabilities.max(), abs=0.02)
        assert scores.accuracy == pytest.approx(
            (trained.classes[probabilities.argmax(axis=1)] == held.label).mean(), abs=0.04
        )
    assert list(trained.report.efforts) == ["fast", "auto", "full"]


def test_an_encoder_that_adds_nothing_is_left_out(folder, tickets, monkeypatch):
    monkeypatch.setattr(gate, "FEWEST_ROWS", 10)
    monkeypatch.setattr(calibration, "LEAST_ENCODER_GAIN", 0.5)
    trained = run(job_for(tickets, folder)).trained
    assert (trained.model.encoder, trained.report.effort, list(trained.report.efforts)) == (None, "fast", ["fast"])


def test_past_its_budget_the_encoder_reads_the_hardest_rows(folder, tickets, monkeypatch):
    monkeypatch.setattr(encoder_head, "TOKEN_BUDGET", 3000)
    job, read, embed = job_for(tickets, folder), [], Embedder.embed
    monkeypatch.setattr(Embedder, "embed", lambda self, texts: read.extend(texts) or embed(self, texts))
    ngrams, rows = run(job, only_score=True).branches[0], job.rows.training
    rows, names = rows[job.rows.is_real[rows]], rows[~job.rows.is_real[rows]]
    is_read = tickets.text.iloc[rows].isin(read).to_numpy()
    assert len(read) == len(set(read)) == is_read.sum() + len(job.rows.validation) + len(names)
    assert 2800 < job.frozen_encoder.count_tokens(tickets.text.iloc[rows[is_read]].tolist()).sum() <= 3000
    margins = np.diff(np.sort(ngrams.logits(rows)["svm"])[:, -2:])
    assert margins[is_read].mean() < margins[~is_read].mean()


def test_the_gate_passes_on_just_enough_of_the_least_sure_texts():
    confidences = np.linspace(0.5, 1, 1000, endpoint=False)
    fast = np.column_stack([confidences, 1 - confidences])
    full = np.where(np.arange(1000)[:, None] < 100, [0.2, 0.8], fast)  # It expects 0.6 of an error less on 100 rows.
    assert (confidences < gate.choose_gate(fast, full, multi_label=False)).sum() == 98
    assert gate.choose_gate(fast[:100], full[:100], multi_label=False) > 1


def test_a_continued_model_keeps_its_stages_and_its_head_stays_near(two_stages, tickets, monkeypatch):
    classifier, texts = TextClassifier.load(two_stages[0]), tf.constant(tickets.text)

    def heads_answers():
        stage = classifier.keras_model.encoder
        return classifier.classes_[stage.network.logits(stage.tokenizer(texts)).numpy().argmax(axis=1)]

    before = heads_answers()
    monkeypatch.setattr(Embedder, "__init__", None)  # Nothing is loaded from a source.
    classifier.fit_more([f"{verb} my gift voucher" for verb in ("redeem", "extend", "print", "split")], ["coupons"] * 4)
    assert (classifier.report_.effort, classifier.predict(["my gift voucher"])[0]) == ("auto", "coupons")
    assert (heads_answers() == before).mean() > 0.7


def test_several_labels_and_the_audit_work_with_the_stage(folder, tickets, monkeypatch):
    monkeypatch.setattr("keras_mvn.workflows.auditing.FOLDS", 2)
    texts = tickets.text[:120]
    labels = [[label, *["question"] * ("?" in text)] for text, label in zip(texts, tickets.label, strict=False)]
    classifier = TextClassifier(**QUICK, frozen_encoder=folder, class_dim=4)
    assert classifier.fit(texts, labels).evaluate(texts, labels, effort="full").micro_f1 > 0.7
    assert classifier.keras_model.encoder is not None
    assert audit(texts, tickets.label[:120], classifier=classifier).suspects


def test_an_encoder_that_cannot_be_had_names_the_way_out(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match="--effort fast"):
        TextClassifier().fit(["late parcel", "wrong bill"], [0, 1])
