"""Calibrating a trained model again."""

import copy
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from keras_mvn import InputError, TextClassifier
from tests.conftest import EXAMPLES, QUICK
from tests.encoders.tiny import write_encoder
from tests.test_cli import invoke

FRESH = pd.read_csv(EXAMPLES / "tickets_test.csv")


def test_it_fits_the_fresh_rows_better_and_changes_no_label_and_no_copy(trained):
    before = trained.predict_proba(FRESH.text)
    calibrated = copy.copy(trained).calibrate(FRESH.text, FRESH.label)
    after = calibrated.predict_proba(FRESH.text)
    assert log_loss(FRESH.label, after) < log_loss(FRESH.label, before)
    assert (after.argmax(axis=1) == before.argmax(axis=1)).all()
    assert (trained.predict_proba(FRESH.text) == before).all()
    report = calibrated.report_
    assert (report.validation_rows, report.training_rows) == (len(FRESH), trained.report_.training_rows)
    assert report.validation_accuracy == pytest.approx(calibrated.score(FRESH.text, FRESH.label))
    assert report.at().precision_curve[0][0] == pytest.approx(after.max(), abs=0.005)


def test_rows_that_the_model_trained_on_are_no_use(trained, tickets):
    with pytest.raises(InputError, match=r"that it was not trained on. This data has 0"):
        copy.copy(trained).calibrate(tickets.text.str.upper(), tickets.label)


def test_the_command_may_replace_the_model_and_takes_other_labels_as_out_of_scope(model_file, tmp_path, caplog):
    model = shutil.copy(model_file, tmp_path / "m.keras")
    FRESH.assign(label=FRESH.label.replace("bug", "weather")).to_csv(tmp_path / "fresh.csv", index=False)
    (tmp_path / "other.csv").write_text("text\nWho won the cup final?\nBoil the rice for ten minutes\n")
    shown = invoke("calibrate", model, tmp_path / "fresh.csv", "-o", model, "--out-of-scope", tmp_path / "other.csv")
    known, calibrated = (FRESH.label != "bug").sum(), TextClassifier.load(model)
    assert f"on {known} rows" in shown
    assert f"{len(FRESH) - known} rows have a label that the model lacks" in caplog.text
    assert "weather" not in calibrated.classes_


@pytest.mark.parametrize("several", [False, True])
def test_the_scores_of_two_stages_are_those_of_the_new_model(tickets, tmp_path, several):
    def labels(rows):
        both = [[label, *["question"] * ("?" in text)] for text, label in zip(rows.text, rows.label, strict=True)]
        return both if several else rows.label

    classifier = TextClassifier(**QUICK, frozen_encoder=write_encoder(tmp_path, "bert"), class_dim=4)
    classifier.fit(tickets.text, labels(tickets)).keras_model.encoder.gate = 0.6
    classifier.calibrate(FRESH.text, labels(FRESH))
    assert classifier.keras_model.encoder.gate == 0.6  # These rows are too few to set another.
    for effort, scores in classifier.report_.efforts.items():
        probabilities = classifier.keras_model.probabilities(np.array(FRESH.text, object), effort).numpy()
        assert scores.precision_curve[0][0] == pytest.approx(probabilities.max(), abs=0.02)
    assert list(classifier.report_.efforts) == ["fast", "auto", "full"]


def test_a_model_continued_on_a_few_rows_keeps_its_precision_thresholds(abstaining):
    continued = copy.copy(abstaining).fit_more(["redeem my gift voucher", "print my voucher"], ["billing"] * 2)
    assert continued.report_.at() == abstaining.report_.at()
    assert continued.report_.validation_accuracy is None
    assert "keeps the earlier model's confidence thresholds" in str(continued.report_)
