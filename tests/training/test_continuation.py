import numpy as np
import pytest

from keras_mvn import InputError, TextClassifier
from keras_mvn.config import Settings
from keras_mvn.data import MemoryExamples
from keras_mvn.data.labels import merged_classes
from keras_mvn.models import NETWORKS
from keras_mvn.training.loop.steps import inherit_weights
from keras_mvn.workflows.continuing import continued_job
from tests.conftest import QUICK, SMALL
from tests.layers.equations import randomize
from tests.test_cli import invoke


@pytest.mark.parametrize("model", NETWORKS)
def test_old_labels_keep_their_weights_when_one_joins_between_them(model):
    old, new = (NETWORKS[model](10, classes, **SMALL, class_dim=4) for classes in (2, 3))
    randomize(old)
    inherit_weights(old, new, places=np.array([0, 2]))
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
    assert classifier.threshold_for(0.6) == trained.threshold_for(0.6)


def test_it_never_validates_on_texts_that_the_earlier_model_trained_on_or_on_their_near_copies(trained, tickets):
    def validation_rows(texts, labels, validation=None):
        return continued_job(
            trained.trained, MemoryExamples(texts, labels), validation, Settings(**QUICK)
        ).rows.validation

    backwards = [" ".join(text.split()[::-1]) for text in tickets.text]
    texts, labels = [*tickets.text.str.upper(), *("Re: " + tickets.text), *backwards], [*tickets.label] * 3
    assert validation_rows(texts, labels).min() >= 720
    assert validation_rows(texts[:9], labels[:9], MemoryExamples(texts, labels)).tolist() == list(range(729, 1089))
    # Rows of a new class alone would calibrate the model towards it.
    assert not len(validation_rows(texts, labels[:720] + ["new"] * 360))


def test_a_setting_that_adds_a_weight_can_change(tickets):
    few = tickets[:60]
    classifier = TextClassifier(**QUICK, model="amvn", class_dim=4).fit(few.text, few.label)
    classifier.set_params(reversal_steps=100).fit_more(few.text, few.label)
    assert classifier.keras_model.network.heads.reversal.strength.decay_steps == 100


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
