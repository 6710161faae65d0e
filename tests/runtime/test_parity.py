"""The runtime and the TensorFlow graph batch, route and delete words separately. Both must follow the Keras model."""

import numpy as np
import pytest
import tensorflow as tf

from keras_mvn.export.graph import grouping
from keras_mvn.export.graph.fallback import TensorFlowPredictor
from keras_mvn.export.onnx_model import ConversionError, convert
from keras_mvn.layers.ngram_branch import NgramBranch
from keras_mvn.layers.ngram_keys import adjacent_pairs
from keras_mvn.models import TextModel
from keras_mvn.models.familiarity_guard import FamiliarityGuard
from keras_mvn.runtime import OnnxPredictor, Signatures, stage, word_scores
from keras_mvn.runtime.batching import GroupSize
from keras_mvn.text import Tokenizer
from tests.export.small_models import NAMES, RANDOM_TEXTS, WORDS, two_stage_model
from tests.layers.equations import randomize
from tests.models.small_networks import small_network

TEXTS = ["", "  ", "zzz", *RANDOM_TEXTS]
INT8_TOLERANCE = 0.02


def fast_model(architecture="mvn", once=False, query_scale=1, **settings):
    network, tokenizer = small_network(architecture, **settings), Tokenizer(WORDS, max_tokens=30)
    randomize(network)
    network.selector.query.assign(network.selector.query * query_scale)
    ngrams = NgramBranch([4, 5, 6, *np.unique(adjacent_pairs([[4, 5, 6, 7]]))], 3, once)
    ngrams.table.assign(np.random.default_rng(0).uniform(0.1, 1, (8, 4)) * (np.arange(8) > 0)[:, None])
    guard = FamiliarityGuard.of(tokenizer.get_vocabulary(), np.arange(10) > 3)
    return TextModel(tokenizer, network, ngrams, network_weight=0.7, guard=guard)


def both_engines(model):
    return OnnxPredictor(convert(model, NAMES)), TensorFlowPredictor(model, NAMES)


@pytest.mark.parametrize(
    "settings",
    [
        {"once": True, "query_scale": 500},  # Its exponentials would overflow.
        {"word_order": False, "views": 1},
        {"convolutions": True},
        {"architecture": "amvn"},
    ],
)
def test_the_fast_stage_equals_keras_however_the_texts_are_grouped(settings, monkeypatch):
    monkeypatch.setattr(grouping, "BYTES_PER_GROUP", 500)
    monkeypatch.setattr(stage, "LEAST_TASK_CHARACTERS", 500)
    for module in (grouping, stage):
        monkeypatch.setattr(module, "STATIC_GROUPS", GroupSize(300, 16))
    model = fast_model(**settings)
    lengths = model.tokenizer.split(tf.constant(TEXTS)).row_lengths().numpy()
    for predictor in both_engines(model):
        prediction = predictor.predict(TEXTS)
        np.testing.assert_allclose(prediction.probabilities, model(tf.constant(TEXTS)), atol=1e-5)
        assert prediction.cut.tolist() == (lengths > 30).tolist()
        assert prediction.cut.any()


def test_a_wrong_conversion_is_refused(monkeypatch):
    monkeypatch.setattr(stage, "_without_repeats", lambda rows: rows)
    with pytest.raises(ConversionError, match="off by"):
        convert(fast_model(once=True), NAMES)


@pytest.fixture(scope="module", params=[False, True], ids=["one label", "several labels"])
def two_stages(request, tmp_path_factory):
    model = two_stage_model(tmp_path_factory.mktemp("encoder"), multi_label=request.param)
    return model, *both_engines(model)


@pytest.mark.parametrize(("effort", "share"), [("fast", 0), ("auto", 0.5), (None, 0.5), ("full", 1)])
def test_both_engines_route_as_keras_does(two_stages, effort, share):
    model, runtime, graph = two_stages
    expected = model.probabilities(tf.constant(RANDOM_TEXTS), effort or "auto").numpy()
    ours, theirs = runtime.predict(RANDOM_TEXTS, effort), graph.predict(RANDOM_TEXTS, effort)
    assert ours.passed_on.tolist() == theirs.passed_on.tolist()
    assert ours.passed_on.mean() == pytest.approx(share, abs=0.02)
    np.testing.assert_allclose(theirs.probabilities, expected, atol=1e-5)
    assert (np.abs(ours.probabilities - expected).max(axis=1) < np.where(ours.passed_on, INT8_TOLERANCE, 1e-5)).all()
    if model.network.multi_label:
        assert ours.chosen.tolist() == model.choose(ours.probabilities).numpy().tolist()
    np.testing.assert_allclose(ours.unknown, theirs.unknown, atol=INT8_TOLERANCE)
    alone = [runtime.predict([text], effort).probabilities[0] for text in RANDOM_TEXTS]
    np.testing.assert_allclose(alone, ours.probabilities, atol=1e-6)
    assert runtime.predict([], effort).probabilities.shape == (0, 3)


def test_both_engines_explain_a_text_by_the_stage_that_answered(two_stages, monkeypatch):
    _, runtime, graph = two_stages
    texts = ["", *RANDOM_TEXTS[:12]]
    found = runtime.score_words(texts, label=1)
    assert [each.passed_on for each in found] == runtime.predict(texts).passed_on.tolist()
    assert {each.passed_on for each in found} == {False, True}
    for text, each in zip(texts, found, strict=True):
        (by_stage,) = runtime.score_words([text], label=1, effort="full" if each.passed_on else "fast")
        np.testing.assert_allclose(each.scores, by_stage.scores, atol=2e-3)

    monkeypatch.setattr(runtime, "predict", graph.predict)  # So that int8's rounding cannot hide a difference.
    for ours, theirs in zip(runtime.score_words(texts, label=1), graph.score_words(texts, label=1), strict=True):
        assert (ours.spans, ours.passed_on) == (theirs.spans, theirs.passed_on)
        np.testing.assert_allclose([ours.baseline, *ours.scores], [theirs.baseline, *theirs.scores], atol=2e-3)


def test_the_encoder_explains_a_long_text_in_few_deletions(two_stages, monkeypatch):
    model, runtime, _ = two_stages
    monkeypatch.setattr(word_scores, "ENCODER_WORDS_PER_TEXT", 600)
    for predictor in (runtime, TensorFlowPredictor(model, NAMES)):
        (found,) = predictor.score_words([" ".join(RANDOM_TEXTS)], effort="full")
        assert (len(found.scores), 1 + np.count_nonzero(np.diff(found.scores))) == (64, 600 // 64)


def test_the_effort_fast_never_opens_the_encoder(two_stages):
    files = {name: content for name, content in convert(two_stages[0], NAMES).items() if "encoder" not in name}
    signatures = Signatures(OnnxPredictor(files), effort="fast")
    signatures.warm_up()
    assert not signatures.may_be_slow
    with pytest.raises(KeyError, match="encoder"):
        signatures.predictor.predict(["film"], "full")


def test_a_server_can_answer_sure_texts_before_the_encoder_runs(two_stages):
    signatures = Signatures(two_stages[1])
    early, final = signatures.fast_stage("top_k", RANDOM_TEXTS), signatures.top_k(RANDOM_TEXTS)
    assert (early["scores"] != final["scores"]).any(axis=1).tolist() == early["passed_on"].tolist()
