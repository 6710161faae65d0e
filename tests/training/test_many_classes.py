"""The limit is lowered, so that the example tickets count as having very many classes."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from keras_mvn import InputError, TextClassifier
from keras_mvn.config import Settings
from keras_mvn.data import MemoryExamples
from keras_mvn.export.graph.int8 import Int8Tables
from keras_mvn.layers import SparseNgramBranch
from keras_mvn.runtime import OnnxPredictor
from keras_mvn.storage import open_model
from keras_mvn.training.branches import ngram_fit, sparse_regression
from keras_mvn.training.branches.linear_head import fit_head
from keras_mvn.workflows.fitting import fresh_job
from tests.conftest import EXAMPLES, QUICK, SMALL


@pytest.fixture(scope="module", autouse=True)
def low_limit():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("keras_mvn.data.limits.MANY_CLASSES", 2)
        yield


@pytest.fixture(scope="module")
def new():
    return pd.read_csv(EXAMPLES / "tickets_test.csv")


@pytest.fixture(scope="module")
def saved(tickets, tmp_path_factory):
    path = tmp_path_factory.mktemp("many") / "model.keras"
    TextClassifier(**QUICK).fit(tickets.text, tickets.label).save(path)
    return path


@pytest.fixture(scope="module")
def classifier(saved):
    return TextClassifier.load(saved)


def test_the_runtime_answers_as_keras_does_and_well(saved, classifier, new):
    assert isinstance(open_model(saved).predictor, OnnxPredictor)
    assert isinstance(classifier.keras_model.ngrams, SparseNgramBranch)
    texts = [*new.text, ""]
    np.testing.assert_allclose(classifier.predict_proba(texts), classifier.keras_model(tf.constant(texts)), atol=1e-5)
    assert classifier.score(new.text, new.label) > 0.5


def test_its_table_can_be_read_in_int8(classifier, new):
    branch, ids = classifier.keras_model.ngrams, classifier.keras_model.tokenizer(tf.constant(new.text))
    with Int8Tables(branch):
        quantised = branch(ids)
    np.testing.assert_allclose(quantised, branch(ids), atol=0.2)


def test_calibrating_scales_only_the_class_weights(saved, classifier, new):
    before = classifier.keras_model.ngrams
    after = TextClassifier.load(saved).calibrate(new.text, new.label).keras_model.ngrams
    ids = classifier.keras_model.tokenizer(tf.constant(new.text))
    np.testing.assert_allclose(after(ids), before(ids) * after.bias[0] / before.bias[0], atol=0.05)


def test_going_on_needs_the_earlier_rows(saved, new):
    with pytest.raises(InputError, match="Add the earlier rows"):
        TextClassifier.load(saved).fit_more(new.text, new.label)


@pytest.mark.parametrize("several", [False, True])
def test_the_table_fits_its_rows_within_its_limits(tickets, monkeypatch, several):
    monkeypatch.setattr(sparse_regression, "MOST_CLASSES_PER_FEATURE", 2)
    monkeypatch.setattr(ngram_fit, "TOKENS_PER_SHARD", 4000)
    labels = [[label, "odd"][: 1 + row % 2] for row, label in enumerate(tickets.label)] if several else tickets.label
    job = fresh_job(MemoryExamples(tickets.text, labels), None, Settings(**SMALL))
    fit, rows = ngram_fit.fit_ngrams(job, job.rows.training), job.rows.training
    assert fit.tables[ngram_fit.REGRESSION][:-1].getnnz(axis=1).max() == 2
    likeliest = fit.logits(job.corpus, rows)[ngram_fit.REGRESSION].argmax(axis=1)
    assert job.rows.targets[rows, likeliest].mean() > 0.8


def test_the_head_tells_the_classes_apart():
    random, labels = np.random.default_rng(0), np.arange(400) % 50
    vectors = (3 + random.normal(size=(50, 32))[labels] + 0.5 * random.normal(size=(400, 32))).astype(np.float32)
    head = fit_head(vectors[:200], labels[:200], num_classes=51)
    assert (head.logits(vectors[200:]).argmax(axis=1) == labels[200:]).mean() > 0.95
