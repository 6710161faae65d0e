import json
import tempfile

import numpy as np
import pytest
import tensorflow as tf

from keras_mvn import TextClassifier
from keras_mvn.data import as_examples, as_texts
from keras_mvn.errors import InputError
from tests.conftest import QUICK

TEXTS, LABELS, WEIGHTS = ["a\nb", "", "é\u2028", "d", "e"], ["y", "x", "y", "é", "x"], [1.0, 2.0, 0.0, 4.0, 5.0]
sliced = tf.data.Dataset.from_tensor_slices


@pytest.mark.parametrize(
    "shaped",
    [
        lambda dataset: dataset,
        lambda dataset: dataset.batch(2),
        lambda dataset: dataset.map(lambda *row: tuple(value[None] for value in row)).batch(2),
        lambda dataset: dataset.repeat().filter(lambda *row: True).take(5),
        lambda dataset: dataset.map(
            lambda *row: tuple(tf.numpy_function(lambda *values: values, row, [value.dtype for value in row]))
        ),
    ],
    ids=["rows", "batches", "columns", "taken", "unknown shapes"],
)
def test_rows_come_as_given(shaped, pairs):
    examples = as_examples(shaped(sliced((TEXTS, LABELS, WEIGHTS))))
    assert pairs(examples) == list(zip(TEXTS, LABELS, strict=True))
    assert next(examples.chunks()).weights.tolist() == WEIGHTS


def test_a_reshuffling_dataset_is_read_once(pairs, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    numbers = np.arange(9000)
    examples = as_examples(sliced((numbers.astype(str), numbers % 3)).shuffle(9000))
    assert pairs(examples) == pairs(examples)
    assert sorted(pairs(examples)) == sorted((str(n), n % 3) for n in range(9000))
    del examples
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sliced((TEXTS, LABELS)).repeat(), "infinite"),
        (lambda: sliced((TEXTS, LABELS)).repeat().filter(lambda *row: True).batch(2), "infinite"),
        (lambda: sliced((TEXTS, LABELS)).take(0), "empty"),
        (lambda: sliced((["a", "b"], [0, -1])), "Row 1 .* label -1"),
        (lambda: sliced((["a", "b"], [0.5, 1.5])), "continuous"),
        (lambda: sliced((["a", "b"], [0, 1], [1, -1])), "not negative"),
        (lambda: sliced((["a", "b"], np.eye(2))), "one value of each a row"),
        (lambda: sliced(([b"a", b"\xff"], [0, 1])), r"texts\[1\].*UTF-8"),
        (lambda: sliced(([0, 1], ["a", "b"])), "texts as strings"),
        (lambda: sliced({"text": TEXTS, "label": LABELS}), r"must hold \(text, label\)"),
    ],
)
def test_mistakes(make, message):
    with pytest.raises(InputError, match=message):
        as_examples(make())


def test_texts_alone():
    assert as_texts(sliced(TEXTS).batch(2)) == TEXTS
    with pytest.raises(InputError, match="texts alone"):
        as_texts(sliced((TEXTS, LABELS)))


def test_the_classifier_takes_datasets(tickets):
    texts, labels = tickets.text.tolist()[:60], tickets.label.tolist()[:60]
    dataset = sliced((texts, labels)).shuffle(60).batch(16)
    classifier = TextClassifier(**{**QUICK, "epochs": 1}).fit(dataset, validation=dataset)
    assert classifier.evaluate(dataset).accuracy == classifier.evaluate(texts, labels).accuracy
    assert classifier.predict(sliced(texts)).tolist() == classifier.predict(texts).tolist()
    assert classifier.predict_proba(sliced(texts).take(0)).shape == (0, len(set(labels)))


def test_only_the_chief_exports(trained, tmp_path, monkeypatch):
    config = {"cluster": {"worker": ["localhost:1", "localhost:2"]}, "task": {"type": "worker", "index": 1}}
    monkeypatch.setenv("TF_CONFIG", json.dumps(config))
    assert trained.export(tmp_path / "served") is None
    assert not list(tmp_path.iterdir())
