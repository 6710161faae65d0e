import json

import numpy as np
import pytest
from scipy.special import logit

from keras_mvn import InputError, TextClassifier
from keras_mvn.runtime import word_scores
from tests.conftest import QUICK
from tests.test_cli import invoke

FOODS = ["food", "soup", "fish", "wine", "bread", "cake"]
REVIEWS = {f"the {food} was {word}": label for food in FOODS for word, label in (("awful", "bad"), ("lovely", "good"))}


def total(explanation):
    return explanation.baseline + sum(word.score for word in explanation.words)


def test_the_deciding_word_scores_highest_and_deleting_it_lowers_the_probability():
    classifier = TextClassifier(**QUICK).fit(list(REVIEWS), list(REVIEWS.values()))
    (explanation,) = classifier.explain(["the food was awful"])
    assert (explanation.label, [word.text for word in explanation.words]) == ("bad", ["the", "food", "was", "awful"])
    assert explanation.strongest(1)[0].text == "awful"
    assert classifier.predict_proba(["the food was"])[0, 0] < explanation.probability - 0.1
    assert classifier.explain(["the food was awful"], label="good")[0].words[3].score < 0
    with pytest.raises(InputError, match="no label 'fine'"):
        classifier.explain(["x"], label="fine")


def test_scores_follow_deletions_and_add_up_to_the_whole_prediction(trained, tickets):
    texts = tickets.text[:30].tolist()
    for explanation, probabilities in zip(trained.explain(texts), trained.predict_proba(texts), strict=True):
        text, place = explanation.text, probabilities.argmax()
        assert (explanation.label, explanation.probability) == (
            trained.classes_[place],
            pytest.approx(probabilities[place]),
        )
        assert total(explanation) == pytest.approx(logit(probabilities[place]), abs=1e-3)
        shorter = [f"{text[: word.start]} {text[word.end :]}" for word in explanation.words]
        drops = logit(probabilities[place]) - logit(trained.predict_proba(shorter)[:, place])
        scores, clear = np.array([word.score for word in explanation.words]), np.abs(drops) > 0.02
        assert (np.sign(scores) == np.sign(drops))[clear].all()
        assert scores.argmax() == drops.argmax()


def test_words_are_slices_of_the_original_text(trained):
    text = "İ DON'T  like\0it… 退款🙂 ﬁne a.b@c.example 555 010 0200 \ud83d!"
    empty, explanation = trained.explain(["", text])
    assert (empty.words, empty.attention["view 1"]) == ([], [])
    words = ["İ", "DON'T", "like", "it", "…", "退", "款", "🙂", "ﬁne", "a.b@c.example", "555 010 0200", "\ud83d", "!"]
    assert [word.text for word in explanation.words] == words
    assert "".join(part for part, _, _ in explanation.stretches()) == text
    assert trained.explain([]) == []


def test_a_long_text_is_deleted_in_groups(trained, tickets):
    (explanation,) = trained.explain([" ".join(tickets.text)])
    assert len(explanation.words) == trained.keras_model.tokenizer.max_tokens
    assert total(explanation) == pytest.approx(logit(explanation.probability), abs=0.01)


def test_grouped_words_share_their_score(trained, monkeypatch):
    monkeypatch.setattr(word_scores, "MOST_DELETIONS", 2)
    scores = [word.score for word in trained.explain(["charged twice late parcel"])[0].words]
    assert scores[0] == scores[1] != scores[2] == scores[3]


def test_a_views_attention_is_the_sum_over_each_words_tokens(trained):
    model, text = trained.keras_model, "Unrefundable parcel, again"
    weights = model.network.token_attention(model.tokenizer(np.array([text], object)))["view"].numpy()[0]
    counts = [len(model.tokenizer(np.array([word], object))[0]) for word in ("Unrefundable", "parcel", ",", "again")]
    assert counts[0] > 1
    expected = np.add.reduceat(weights, np.cumsum([0, *counts[:-1]]), axis=1)
    np.testing.assert_allclose(list(trained.explain([text])[0].attention.values()), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("model", "kinds"),
    [("amvn", ["view 1", "view 2", "class-specific", "adversarial"]), ("mb", ["class-specific"]), ("cnn", [])],
)
def test_each_network_shows_the_attention_it_has(model, kinds):
    classifier = TextClassifier(**QUICK, model=model, views=2).fit(list(REVIEWS), list(REVIEWS.values()))
    explanation = classifier.explain(["The soup was awful. The wine was lovely.", "cake"])[0]
    assert list(explanation.attention) == kinds
    assert [sum(weights) for weights in explanation.attention.values()] == pytest.approx([1] * len(kinds), abs=1e-4)
    if model == "mb":
        assert len(set(explanation.attention["class-specific"][:5])) == 1


def test_the_command_gives_text_json_and_html(model_file, trained, tmp_path):
    text = "[bold]charged twice \x1b[2J <b>"
    shown = invoke("explain", model_file, text, "--html", tmp_path / "e.html")
    assert "[bold]charged" in shown
    assert "\x1b" not in shown
    assert "view 1" not in shown
    assert "view 1" in invoke("explain", model_file, text, "--attention")
    assert "&lt;" in (tmp_path / "e.html").read_text()
    (answer,) = json.loads(invoke("explain", model_file, text, "--json"))
    assert [word["score"] for word in answer["words"]] == pytest.approx(
        [w.score for w in trained.explain([text])[0].words], abs=1e-4
    )
    assert "charged" in trained.explain([text])._repr_html_()
