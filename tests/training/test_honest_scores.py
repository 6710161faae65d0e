"""What `train` reports must be what new texts will get, and a model must not give away what its texts quoted."""

import numpy as np
import pytest
from scipy.stats import binomtest

from keras_mvn import TextClassifier
from keras_mvn.config import Settings
from keras_mvn.data import MemoryExamples
from keras_mvn.layers.ngram_keys import is_pair, unpack
from keras_mvn.report import wilson_interval
from keras_mvn.training.balance import balancing_offsets
from keras_mvn.training.unknown import UNKNOWN_FRACTION
from keras_mvn.workflows.fitting import fresh_job
from tests.conftest import QUICK, SMALL


def rows_for(texts, labels, validation=None, settings=QUICK, **columns):
    return fresh_job(MemoryExamples(texts, labels, **columns), validation, Settings(**settings)).rows


def test_validation_rows_that_are_trained_on_are_left_out_and_counted(tickets, caplog):
    training, given = tickets[:300], tickets[250:]
    rows = rows_for(training.text, training.label, MemoryExamples("Re: " + given.text, given.label))
    assert rows.validation.tolist() == list(range(350, 410))
    assert "Left out 50 of the 110 validation rows" in caplog.text
    rows = rows_for(training.text, training.label, MemoryExamples(training.text, training.label))
    assert len(rows.validation) > 40 and rows.validation.max() < 300
    assert not set(rows.validation) & set(rows.training)


def test_replies_do_not_flatter_labels_that_are_noise(tickets):
    labels = np.random.default_rng(0).integers(3, size=360).tolist()
    report = TextClassifier(**QUICK).fit([*tickets.text, *("Re: " + tickets.text)], labels * 2).report_
    assert report.validation_rows > 90 and report.validation_accuracy < 0.5


@pytest.mark.parametrize("column", [None, "groups", "dates"])
def test_near_copies_never_straddle_a_split_or_a_fold(column, tickets):
    texts, labels = [*tickets.text, *("Re: " + tickets.text[::2])], [*tickets.label, *tickets.label[::2]]
    originals = np.array([*range(360), *range(0, 360, 2)])
    columns = {column: np.random.default_rng(0).integers(40, size=540)} if column else {}
    rows = rows_for(texts, labels, settings=SMALL, **columns)
    assert len(rows.validation) > 15 and not set(originals[rows.validation]) & set(originals[rows.training])
    assert len(rows.folds) == (0 if column == "dates" else 4)
    for fold in rows.folds:
        assert not set(originals[fold]) & set(np.delete(originals, fold))


def test_with_few_rows_each_one_validates_once(trained):
    report = trained.report_
    assert (report.cross_fitted, report.validation_rows, report.at().rows) == (True, 360, 360)
    assert report.at().precision_curve[-1][1] == 360 - int(UNKNOWN_FRACTION * 360)  # The unknown ones get no label.
    low, high = wilson_interval(report.validation_accuracy, 360)
    assert f"(95% interval {low:.1%} to {high:.1%}) on 360 rows" in str(report)
    assert report.validation_accuracy < 0.85  # On its own training rows the model is nearly always right.


def test_the_interval_is_wilsons():
    assert wilson_interval(32 / 54, 54) == pytest.approx(binomtest(32, 54).proportion_ci(method="wilson"), abs=1e-4)


def test_a_rare_class_is_favoured_only_where_that_clearly_pays():
    labels, weights = np.repeat([0, 1], [990, 10]), np.ones(1000)
    logits = np.column_stack([np.zeros(1000), np.where(labels, -1.5, -6)])
    assert np.diff(balancing_offsets(logits, labels, weights, np.array([990, 10]))) == pytest.approx(np.log(99) / 2)
    assert not balancing_offsets(logits, labels, weights, np.array([20, 10])).any()
    assert not balancing_offsets(logits + [0, 2], labels, weights, np.array([990, 10])).any()


def test_the_summary_names_a_class_that_is_mostly_missed(tickets):
    labels = np.where(np.arange(360) % 15, "ordinary", "arbitrary")
    report = TextClassifier(**QUICK).fit(tickets.text, labels).report_
    assert report.validation_accuracy > 0.9 and list(report.missed) == ["arbitrary"]
    assert "mostly missed: 'arbitrary'" in str(report)


@pytest.mark.parametrize(
    "reply",
    [
        "Re: {whole}",
        "Thanks, we are looking into this and will write again before the end of the week.\n\n> {whole}",
        "Please never send us that again, and change it today.\n> my password is\n> zqxjvkwz and the cvv 737",
    ],
    ids=["prefix", "whole quotation", "wrapped excerpt"],
)
def test_a_secret_that_a_reply_quotes_is_not_kept(reply, tickets):
    whole = "Since the last update nothing works here, so try it yourself: my password is zqxjvkwz and the cvv 737"
    texts, labels = [*tickets.text[:100], whole, reply.format(whole=whole)], [*tickets.label[:100], "bug", "bug"]
    model = TextClassifier(**QUICK, validation_share=0).fit(texts, labels).keras_model
    tokens = np.array(model.tokenizer.get_vocabulary())
    assert "refund" in tokens and not {"zqxjvkwz", "cvv", "737"} & set(tokens)
    pairs = {
        "".join(pair) for pair in zip(*tokens[list(unpack(model.ngrams.keys[is_pair(model.ngrams.keys)]))], strict=True)
    }
    assert "ican" in pairs and not {"z##q", "##x##j", "##w##z", "##v##v", "##v7", "7##3", "##3##7"} & pairs
