import json

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from keras_mvn import InputError, TextClassifier, audit
from keras_mvn.training.thresholds import choose_thresholds
from tests.conftest import QUICK
from tests.test_cli import invoke, rows_of

RANDOM = np.random.default_rng(0)
CUES = {"late": "delivery", "refund": "billing", "crash": "bug"}
WORDS = [[cue for cue in CUES if RANDOM.random() < 0.45] for _ in range(300)]
TEXTS = [
    " ".join([*RANDOM.choice(["my", "the", "order", "app", "today", "again", "so"], 4), *words]) for words in WORDS
]
LABELS = [[CUES[word] for word in words] for words in WORDS]
NEW, EXPECTED = ["so late refund today", "my crash again", "the order today"], [{"billing", "delivery"}, {"bug"}, set()]


@pytest.fixture(scope="module")
def tagger():
    return TextClassifier(**QUICK).fit(TEXTS, LABELS)


def test_lists_choose_the_binary_heads_and_come_back_as_lists(tagger):
    network = tagger.keras_model.network
    assert (network.architecture, "class_loss" in tagger.report_.history[0]) == ("amvn", False)
    assert list(map(set, tagger.predict(NEW))) == EXPECTED
    assert tagger.predict_proba(NEW)[0].sum() > 1.5
    assert tagger.evaluate(TEXTS, LABELS).micro_f1 > 0.98
    assert tagger.score(NEW, [["billing", "delivery"], ["billing"], []]) == pytest.approx(2 / 3)
    assert tagger.explain(NEW[:1], label="billing")[0].strongest(1)[0].text == "refund"


def test_files_in_and_out(tagger, tmp_path):
    tagger.save(tmp_path / "m.keras")
    assert TextClassifier.load(tmp_path / "m.keras").model == "amvn"
    pd.DataFrame({"text": NEW[:2], "label": ["billing; delivery", "bug"]}).to_csv(tmp_path / "in.csv", index=False)
    arguments = tmp_path / "m.keras", tmp_path / "in.csv"
    assert [set(json.loads(row["prediction"])) for row in rows_of(invoke("predict", *arguments))] == EXPECTED[:2]
    joined = rows_of(invoke("predict", *arguments, "--label-separator", ";"))
    assert [set(row["prediction"].split(";")) for row in joined] == EXPECTED[:2]
    invoke("predict", *arguments, "-o", tmp_path / "out.parquet")
    assert list(map(set, pd.read_parquet(tmp_path / "out.parquet").prediction)) == EXPECTED[:2]
    scores = invoke("evaluate", *arguments, "--label-separator", ";", "--json", "--report", tmp_path / "r.html")
    assert json.loads(scores)["accuracy"] == 1
    with pytest.raises(InputError, match="--label-separator ';'"):
        invoke("evaluate", *arguments)


@pytest.mark.slow
def test_the_export_gives_the_sets(tagger, tmp_path):
    loaded = tf.saved_model.load(str(tagger.export(tmp_path)))
    labels = loaded.signatures["serving_default"](text=tf.constant(NEW))["labels"].numpy().astype(str)
    assert [set(row) - {""} for row in labels] == EXPECTED


def test_a_text_gets_a_label_if_every_training_text_had_one():
    texts, labels = zip(*((text, labels) for text, labels in zip(TEXTS, LABELS, strict=True) if labels), strict=True)
    assert len(TextClassifier(**QUICK).fit(texts, labels).predict(NEW)[2]) == 1


def test_it_goes_on_with_a_new_label(tagger, tmp_path):
    tagger.save(tmp_path / "m.keras")
    texts = [f"{text} password" for text in TEXTS[:40]]
    more = TextClassifier.load(tmp_path / "m.keras").fit_more(texts, [[*labels, "account"] for labels in LABELS[:40]])
    assert list(map(set, more.predict([*NEW, "my crash password"]))) == [*EXPECTED, {"account", "bug"}]


def test_the_audit_finds_a_missing_label(monkeypatch):
    monkeypatch.setattr("keras_mvn.workflows.auditing.FOLDS", 2)
    row = next(row for row, labels in enumerate(LABELS) if len(labels) == 3)
    worst = audit(TEXTS, [*LABELS[:row], ["bug"], *LABELS[row + 1 :]], classifier=TextClassifier(**QUICK)).suspects[0]
    assert (worst.position, worst.suggested) == (row, ["billing", "bug", "delivery"])


def test_common_labels_get_thresholds_of_their_own():
    truth = np.arange(100)[:, None] < [50, 50, 2]
    thresholds = choose_thresholds(np.where(truth, [0.21, 0.75, 0.9], [0.11, 0.65, 0.01]), truth, False)
    assert 0.11 < thresholds[0] < 0.21 < 0.65 < thresholds[1] < 0.75


def test_a_network_without_binary_heads_is_refused():
    with pytest.raises(InputError, match="use amvn"):
        TextClassifier(**QUICK, model="cnn").fit(TEXTS, LABELS)
