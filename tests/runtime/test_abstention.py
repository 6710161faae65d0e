from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

from keras_mvn import InputError, TextClassifier
from keras_mvn.runtime import Abstention, Prediction, streaming
from keras_mvn.runtime.abstention import choose_threshold, precision_curve
from tests.conftest import EXAMPLES, QUICK, with_curve
from tests.test_cli import invoke, rows_of
from tests.test_storage import FIXTURES


def validated_as(trained, confidences, right):
    report = with_curve(trained.report_, precision_curve(np.array(confidences), np.array(right)))
    return replace(report, validation_rows=len(right))


def test_the_curve_keeps_ties_together():
    curve = precision_curve(np.array([0.5, 0.9, 0.5, 0.7]), np.array([True, True, False, False]))
    assert curve == [(0.9, 1, 1), (0.7, 2, 1), (0.5, 4, 2)]


def test_the_threshold_leaves_a_margin_for_sampling_error(trained):
    # Every row down to the 60th is right, and every later one wrong.
    report = validated_as(trained, np.linspace(0.99, 0.6, 100), np.arange(100) < 60)
    most = max(rows for rows in range(60, 101) if binom.sf(59, rows, 0.9) <= 0.1)
    assert choose_threshold(report, 0.9, 2).coverage == most / 100 < 0.66
    with pytest.raises(InputError, match=r"cannot support a precision of 0.99.*at most 0.962"):  # 0.1 ** (1 / 60)
        choose_threshold(report, 0.99, 2)
    with pytest.raises(InputError, match="above 0 and below 1"):
        choose_threshold(report, 95, 2)


def test_the_true_precision_usually_meets_the_request(trained):
    random, met = np.random.default_rng(0), []
    for _ in range(100):
        confidences = random.uniform(0.55, 1, 2000)
        threshold = choose_threshold(validated_as(trained, confidences, random.random(2000) < confidences), 0.9, 2)
        met.append((threshold.confidence + 1) / 2 >= 0.9)
    assert np.mean(met) > 0.8


def test_a_text_that_shares_nothing_gets_low_confidence_even_with_lopsided_classes():
    texts = [f"the {thing} is fine" for thing in range(100)]
    texts, labels = [*texts, *(f"part {number} broke" for number in range(6))], ["ok"] * 100 + ["fault"] * 6
    classifier = TextClassifier(**QUICK).fit(texts, labels)
    assert classifier.predict_proba(["zxqv blorf", "", "?!"]).max() < 0.51
    assert classifier.predict(["zxqv blorf", "the 7 is fine"], precision=0.7).tolist() == [None, "ok"]


def test_unfamiliar_texts_keep_their_confidence_where_they_are_the_norm():
    random = np.random.default_rng(0)
    names = ["".join(random.choice(list(letters), 8)) for letters in ("abcd", "wxyz") for _ in range(60)]
    assert TextClassifier(**QUICK).fit(names, [0] * 60 + [1] * 60).predict_proba(["dcbadcba"])[0, 0] > 0.8


def test_the_command_leaves_unsure_predictions_empty(abstaining, tmp_path):
    threshold, model_file = abstaining.threshold_for(0.6).confidence, tmp_path / "m.keras"
    abstaining.save(model_file)
    rows = rows_of(invoke("predict", model_file, EXAMPLES / "tickets.csv", "--precision", 0.6))
    abstains = [row["prediction"] == "" for row in rows]
    assert abstains == [float(row["confidence"]) < threshold for row in rows]
    assert 0 < sum(abstains) < len(rows)
    assert [row["abstained"] in ("unsure", "unknown") for row in rows] == abstains


def test_a_slightly_lower_precision_is_named_if_it_answers_far_more(trained):
    right = np.arange(4000) % 20 > 0  # 95% at any confidence, but for the surest tenth.
    report = validated_as(trained, np.linspace(0.99, 0.6, 4000), right | (np.arange(4000) < 400))
    threshold = choose_threshold(report, 0.96, 2)
    assert (threshold.coverage < 0.5, threshold.coverage_at) == (True, {0.95: 1.0})
    assert str(threshold).endswith("A precision of 0.95 would answer 100%.")
    assert choose_threshold(report, 0.9, 2).coverage_at == {}


def test_each_abstention_has_its_reason():
    probabilities = np.array([[0.9, 0.7], [0.9, 0.7], [0.6, 0.1], [0.2, 0.1]], np.float32)
    flags = np.zeros(4, bool)
    single = Prediction(probabilities, np.array([0.49, 0.5, 0, 0], np.float32), flags, flags)
    several = single._replace(chosen=probabilities > 0.5)
    assert Abstention(0.8).reasons(single).tolist() == ["", "", "unsure", "unsure"]
    assert Abstention(0.8, True).reasons(several).tolist() == ["", "unknown", "unsure", ""]
    assert Abstention(0.8, True).label_sets(several).tolist() == [[True, False], *[[False, False]] * 3]


def test_only_an_option_makes_the_model_abstain(trained, tickets):
    texts = ["zxqv blorf", tickets.text[0]]
    assert None not in trained.predict(texts)
    details = trained.predict_details(texts, reject_unknown=True)
    assert (details["prediction"][0], details["abstained"].tolist()) == (None, ["unknown", None])
    assert details["unknown"][0] >= 0.5 > details["unknown"][1]
    assert trained.predict_details(texts, min_confidence=1)["abstained"].tolist() == ["unsure", "unsure"]
    answered = trained.evaluate(texts, [tickets.label[0]] * 2, reject_unknown=True).answered
    assert answered.coverage == 0.5
    with pytest.raises(InputError, match="between 0 and 1"):
        trained.predict(texts, min_confidence=80)


def test_many_unknown_texts_get_a_warning_and_blank_ones_do_not(trained, tickets, monkeypatch):
    warnings = []
    monkeypatch.setattr(streaming.logger, "warning", lambda message, *values: warnings.append(message % values))
    trained.predict([""] * 20 + tickets.text[:20].tolist())
    trained.predict(["zxqv blorf"] * 20 + tickets.text[:20].tolist())
    assert [warning.partition(" are unlike")[0] for warning in warnings] == ["20 of these 40 texts (50%)"]


def test_with_several_labels_a_precision_drops_the_least_sure_ones(tickets):
    tagger = TextClassifier.load(FIXTURES / "format_1/several_labels.keras")
    texts, probabilities = tickets.text[:60], tagger.predict_proba(tickets.text[:60])
    least = float(np.quantile(probabilities.max(axis=1), 0.7))
    tagger.report_ = with_curve(tagger.report_, [(least, 100, 100), (0.01, 400, 100)])
    assert tagger.threshold_for(0.9).coverage == 0.25
    sure = [set(tagger.classes_[row >= least]) for row in probabilities]
    expected = [set(labels) & own for labels, own in zip(tagger.predict(texts), sure, strict=True)]
    assert list(map(set, tagger.predict(texts, min_confidence=least))) == expected
    assert 0 < sum(map(bool, expected)) < 30
