import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.metrics import f1_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from keras_mvn import InputError, TextClassifier, read_examples
from keras_mvn.models import NETWORKS
from tests.conftest import EXAMPLES, QUICK

WORDS = ["stripes", "anthill", "tunnel"]
TEXTS = [f"The {word} is here. It is number {row}." for row in range(8) for word in WORDS]


@pytest.mark.parametrize("labels", [["zebra", "ant", "mole"], [30, 10, 20], [True, False, False], [3.0, 1.0, 2.0]])
def test_labels_keep_their_type_and_one_order(labels, tmp_path):
    TextClassifier(**QUICK).fit(np.array(TEXTS), pd.Series(labels * 8, index=range(5, 29))).save(tmp_path / "m.keras")
    loaded = TextClassifier.load(tmp_path / "m.keras")
    predicted = loaded.predict(TEXTS[:3]).tolist()
    assert predicted == labels == loaded.classes_[loaded.predict_proba(TEXTS[:3]).argmax(axis=1)].tolist()
    assert type(predicted[0]) is type(labels[0])
    assert loaded.classes_.tolist() == sorted(set(labels))


@pytest.mark.parametrize("model", NETWORKS)
def test_every_network_learns_obeys_weights_and_reloads(model, tmp_path):
    # Each text comes with two labels, and only the weights tell which is right.
    right, wrong = [0, 1, 2] * 8, [1, 2, 0] * 8
    settings = {**QUICK, "ngrams": False, "epochs": 25, "learning_rate": 0.02, "validation_share": 0}
    fitted = TextClassifier(model=model, **settings).fit(TEXTS * 2, right + wrong, [1] * 24 + [0.02] * 24)
    assert fitted.evaluate(TEXTS, right).accuracy == 1
    fitted.save(tmp_path / "m.keras")
    texts = [*TEXTS, "", "no punctuation " * 500]
    probabilities = TextClassifier.load(tmp_path / "m.keras").predict_proba(texts)
    np.testing.assert_array_equal(probabilities, fitted.predict_proba(texts))
    np.testing.assert_allclose(probabilities, fitted.keras_model(np.array(texts, object)), atol=1e-5, equal_nan=False)


def test_works_in_a_cross_validated_pipeline(tickets):
    pipeline = make_pipeline(FunctionTransformer(lambda table: table.text), TextClassifier(**QUICK))
    assert is_classifier(pipeline)
    assert cross_val_score(pipeline, tickets, tickets.label, cv=2).min() > 0.35


def test_clones_and_pickles(trained, tickets):
    copy = clone(trained).set_params(views=2)
    assert copy.get_params() == {**trained.get_params(), "views": 2}
    assert repr(TextClassifier(views=2)) == "TextClassifier(views=2)"
    with pytest.raises(NotFittedError):
        copy.predict(["late"])
    expected = trained.predict_proba(tickets.text)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(trained)).predict_proba(tickets.text), expected)


def test_a_text_scores_the_same_in_any_company(trained, tickets, monkeypatch):
    texts = ["", "   ", "half an emoji \ud83d", "late " * 3000, *tickets.text[:20]]
    together = trained.predict_proba(texts)
    np.testing.assert_allclose(together.sum(axis=1), 1, atol=1e-5)
    monkeypatch.setattr("keras_mvn.runtime.streaming.TEXTS_AT_ONCE", 1)
    np.testing.assert_allclose(trained.predict_proba(texts[::-1])[::-1], together, atol=1e-5)


def test_a_missing_text_gets_no_label(trained):
    labels = trained.predict(["card stolen", None, np.nan, "", " \n"]).tolist()
    assert labels == [trained.classes_[trained.predict_proba(["card stolen"]).argmax()], None, None, None, None]


def test_a_frame_is_read_as_a_file_and_scikit_learns_names_work(trained, tickets):
    assert trained.predict(X=tickets).tolist() == trained.predict(texts=tickets.text).tolist()
    assert trained.score(X=tickets, y=tickets.label) == trained.score(texts=tickets.text, labels=tickets.label)
    with pytest.raises(InputError, match="at least two classes"):
        TextClassifier().fit(X=["a", "b"], y=["x", "x"])


def test_no_output_replaces_the_data_or_the_model(model_file, tmp_path):
    model, data = shutil.copy(model_file, tmp_path), shutil.copy(EXAMPLES / "tickets.csv", tmp_path)
    classifier = TextClassifier.load(model)
    for attempt in (
        lambda: classifier.evaluate(read_examples(data), report=data),
        lambda: classifier.evaluate(read_examples(data), report=model),
        lambda: classifier.predict_file(data, model),
        lambda: classifier.explain(["late"]).save_html(model),
    ):
        with pytest.raises(InputError, match="also an input"):
            attempt()


def test_no_texts_give_no_predictions(trained):
    assert trained.predict([]).shape == (0,)
    assert trained.predict_proba([]).shape == (0, 6)


def test_evaluation_agrees_with_scikit_learn_and_counts_unknown_labels_as_errors(trained, caplog):
    table = pd.read_csv(EXAMPLES / "tickets_test.csv")
    labels, predicted = table.label.replace("bug", "new"), trained.predict(table.text)
    evaluation = trained.evaluate(table.text, labels)
    assert (evaluation.rows, evaluation.accuracy) == (72, (labels == predicted).mean())
    assert evaluation.macro_f1 == pytest.approx(f1_score(labels, predicted, average="macro"))
    assert "lacks 1 of these labels ('new')" in caplog.text


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: TextClassifier(veiws=2), "no setting `veiws`. Did you mean: views"),
        (lambda: TextClassifier(views=0).fit(["a", "b"], [0, 1]), "`views` cannot be 0"),
        (lambda: TextClassifier().fit(["a", "b"], ["x", "x"]), "at least two classes"),
        (lambda: TextClassifier(**QUICK).fit(["a", " "], [0, 1]), "Fewer than two classes"),
        (lambda: TextClassifier().fit("tickets.csv"), "read_examples"),
        (
            lambda: TextClassifier(**QUICK).fit(["a", "b"], [0, 1], validation=(["a"], [5])),
            "No label of the validation",
        ),
        (lambda: TextClassifier(model="amb", vectors="none", lstm_dim=10**5).fit(["a", "b"], [0, 1]), "amvn"),
    ],
)
def test_mistakes_get_a_clear_message(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()
