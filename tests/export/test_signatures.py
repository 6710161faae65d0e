import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from keras_mvn.export.requests import as_example


@pytest.fixture(scope="module")
def loaded(exported):
    return tf.saved_model.load(str(exported))


def ask(loaded, texts, signature="serving_default"):
    if signature == "classify":
        inputs = {"inputs": tf.constant([as_example(text.encode()).SerializeToString() for text in texts], tf.string)}
    else:
        inputs = {"text": tf.constant(texts, tf.string)}
    return {name: value.numpy() for name, value in loaded.signatures[signature](**inputs).items()}


def test_raw_strings_give_pythons_answers(loaded, trained, tickets):
    texts = ["great film", *tickets.text[:20]]
    expected, names = trained.predict_proba(texts), trained.classes_
    default, top, classify = (ask(loaded, texts, name) for name in ("serving_default", "top_k", "classify"))
    np.testing.assert_allclose(default["probabilities"], expected, atol=1e-5)
    np.testing.assert_allclose(default["confidence"], expected.max(axis=1), atol=1e-5)
    assert default["label"].astype(str).tolist() == trained.predict(texts).tolist()
    assert top["labels"].astype(str).tolist() == names[np.argsort(-expected)[:, :2]].tolist()
    np.testing.assert_allclose(top["scores"], -np.sort(-expected)[:, :2], atol=1e-5)
    assert classify["classes"].astype(str).tolist() == [names.tolist()] * len(texts)
    np.testing.assert_allclose(classify["scores"], expected, atol=1e-5)


@pytest.mark.parametrize("signature", ["serving_default", "top_k", "explain", "classify"])
@pytest.mark.parametrize("count", [0, 1, 3])
def test_every_output_starts_with_the_batch_axis(loaded, signature, count):
    assert {len(output) for output in ask(loaded, ["late"] * count, signature).values()} == {count}


def test_explain_gives_pythons_words_and_scores(loaded, trained):
    texts = ["Where is my parcel? 退款", "refund", ""]
    answers = ask(loaded, texts, "explain")
    for row, explanation in enumerate(trained.explain(texts)):
        padding = 7 - len(explanation.words)
        assert [word.decode() for word in answers["words"][row]] == [w.text for w in explanation.words] + [""] * padding
        assert answers["scores"][row] == pytest.approx([w.score for w in explanation.words] + [0] * padding, abs=1e-3)
        assert answers["label"][row].decode() == explanation.label


@pytest.mark.slow
def test_with_a_precision_it_abstains_as_python_does(abstaining, tickets, tmp_path):
    texts, loaded = (
        ["zxqv blorf", *tickets.text[:20]],
        tf.saved_model.load(str(abstaining.export(tmp_path, precision=0.6))),
    )
    labels = [label.decode() or None for label in ask(loaded, texts)["label"]]
    assert labels == abstaining.predict(texts, precision=0.6).tolist()
    assert labels[0] is None
    assert any(labels)


def test_awkward_texts_are_answered_and_leave_their_neighbours_alone(loaded, trained):
    answers = ask(loaded, ["", b"\xff\xfe\xc3", "a\0b", "late " * 2_000_000, *["refund"] * 2000])["probabilities"]
    np.testing.assert_allclose(answers.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(answers[4:], trained.predict_proba(["refund"] * 2000), atol=1e-5)


def test_eight_callers_get_the_answers_of_one(loaded, tickets):
    requests = [tickets.text[start : start + 3].tolist() for start in range(200)]
    with ThreadPoolExecutor(8) as callers:
        together = list(callers.map(lambda texts: ask(loaded, texts), requests))
    np.testing.assert_equal(together, [ask(loaded, texts) for texts in requests])


def test_it_holds_the_folded_tables_and_not_what_they_came_from(loaded, trained):
    network = trained.keras_model.network
    shapes = [tuple(weight.shape) for weight in loaded.weights]
    assert shapes.count((network.vocabulary_size, network.settings.view_dim)) == 1
    assert tuple(network.embedding.table.shape) not in shapes
    assert all(weight.dtype == tf.float32 for weight in loaded.weights)  # No step counter, no random seed.


def test_labels_and_a_warm_up_request_for_each_signature(exported, loaded, trained):
    assert json.loads((exported / "assets.extra/labels.json").read_bytes()) == trained.classes_.tolist()
    records = tf.data.TFRecordDataset(str(exported / "assets.extra/tf_serving_warmup_requests"))
    replayed = set()
    for log in map(PredictionLog.FromString, records.as_numpy_iterator()):
        request = getattr(log, log.WhichOneof("log_type")).request
        if log.HasField("classify_log"):
            inputs = {"inputs": [example.SerializeToString() for example in request.input.example_list.examples]}
        else:
            inputs = {name: tf.make_ndarray(value) for name, value in request.inputs.items()}
        loaded.signatures[request.model_spec.signature_name](**{k: tf.constant(v) for k, v in inputs.items()})
        replayed.add(request.model_spec.signature_name)
    assert replayed == set(loaded.signatures)
