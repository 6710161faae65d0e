import numpy as np
import pytest

from keras_mvn import InputError, TextClassifier
from keras_mvn.config import Settings
from keras_mvn.data import MemoryExamples
from keras_mvn.data.labels import merged_classes
from keras_mvn.models import NETWORKS, TextModel
from keras_mvn.text import Tokenizer
from keras_mvn.trained import Trained
from keras_mvn.training.continuation import copy_weights
from keras_mvn.training.preparation import prepare
from tests.conftest import QUICK, SMALL
from tests.layers.equations import randomize
from tests.test_cli import invoke


@pytest.mark.parametrize("model", NETWORKS)
def test_old_labels_keep_their_weights_when_one_joins_between_them(model):
    old, new = (NETWORKS[model](10, classes, **SMALL, class_dim=4) for classes in (2, 3))
    randomize(old)
    copy_weights(
        Trained(TextModel(Tokenizer(list("abcdef")), old), np.array(["a", "c"]), None), new, np.array(list("abc"))
    )
    new.embedding.table.assign(old.embedding.table)
    ids = np.array([[4, 5, 2, 6, 7, 2], [8, 2, 9, 2, 0, 0]], "int32")
    np.testing.assert_allclose(np.asarray(new.logits(ids))[:, [0, 2]], old.logits(ids), atol=1e-5)


def test_corrections_are_learnt_and_the_rest_is_kept(model_file, trained, tickets):
    corrected = tickets[tickets.label == "bug"].head(10)
    rest = tickets.drop(corrected.index)
    classifier = TextClassifier.load(model_file).set_params(epochs=None).fit_more(corrected.text, ["account"] * 10)
    assert classifier.score(corrected.text, ["account"] * 10) >= 0.9
    assert classifier.score(rest.text, rest.label) > trained.score(rest.text, rest.label) - 0.05
    assert (classifier.report_.training_rows, classifier.report_.validation_rows) == (10, 0)


def test_a_new_label_with_new_words_from_its_own_rows_alone(model_file, trained, tickets, tmp_path):
    lines = [
        f"{verb} my {thing} voucher,coupons"
        for verb in ("redeem", "extend", "lost")
        for thing in ["🎁", "gift", "old", "new"]
    ]
    (tmp_path / "new.csv").write_text("\n".join(["text,label", *lines]))
    invoke("train", tmp_path / "new.csv", "--from", model_file, "-o", tmp_path / "m.keras")
    classifier = TextClassifier.load(tmp_path / "m.keras")
    assert classifier.classes_.tolist() == sorted([*trained.classes_, "coupons"])
    assert classifier.predict(["redeem a voucher"]).tolist() == ["coupons"]
    assert classifier.score(tickets.text, tickets.label) > trained.score(tickets.text, tickets.label) - 0.05
    old, new = (each.keras_model.tokenizer.get_vocabulary() for each in (trained, classifier))
    assert new[: len(old)] == old
    assert "🎁" in new[len(old) :]
    with pytest.raises(InputError, match="--validation"):
        classifier.threshold_for(0.9)


def test_it_never_validates_on_rows_that_the_earlier_model_trained_on(trained, tickets):
    texts, labels = [*tickets.text.str.upper(), *(tickets.text + " please")], [*tickets.label] * 2
    settings, start = Settings(**QUICK), trained.trained
    assert prepare(MemoryExamples(texts, labels), None, settings, start)[0].validation_rows.min() >= 360
    given = prepare(MemoryExamples(texts[:9], labels[:9]), MemoryExamples(texts, labels), settings, start)[0]
    assert given.validation_rows.tolist() == list(range(9 + 360, 9 + 720))
    # Rows of a new class alone would calibrate the model towards it.
    assert not len(
        prepare(MemoryExamples(texts, labels[:360] + ["new"] * 360), None, settings, start)[0].validation_rows
    )


def test_what_would_lose_the_model_is_refused(model_file, tickets):
    with pytest.raises(InputError, match="`views` must stay 4"):
        TextClassifier.load(model_file).set_params(views=2).fit_more(["a"], ["bug"])
    bare = TextClassifier(**QUICK, ngrams=False).fit(tickets.text, tickets.label)
    with pytest.raises(InputError, match="Add the earlier rows"):
        bare.fit_more(["a"], ["bug"])
    assert bare.fit_more(tickets.text, tickets.label).report_.training_rows == 360


def test_labels_keep_their_type_where_they_can():
    assert merged_classes(np.array([1, 3]), np.array(["2", "3.0"])).tolist() == [1, 2, 3]
    assert merged_classes(np.array([1, 3]), np.array(["x"])).tolist() == ["1", "3", "x"]
    assert merged_classes(np.array(["b"]), np.array(["B", "a"])).tolist() == ["a", "b"]
