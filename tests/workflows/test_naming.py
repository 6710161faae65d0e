import json
import logging

import numpy as np
import pytest
from typer.testing import CliRunner

from keras_mvn import InputError, TextClassifier
from keras_mvn.cli import app
from keras_mvn.config import DEFAULT_VECTORS, Settings
from keras_mvn.data import MemoryExamples
from keras_mvn.models.encoders import CONFIG
from keras_mvn.text import hub
from keras_mvn.training.rows import Origin
from keras_mvn.workflows.fitting import fresh_job
from tests.conftest import QUICK
from tests.encoders.tiny import write_encoder


@pytest.fixture(scope="module")
def minilm():
    try:
        hub.locate(DEFAULT_VECTORS, [CONFIG, hub.TOKENIZER, hub.WEIGHTS], "encoder", "")
    except InputError as error:
        pytest.skip(str(error))
    return {**QUICK, "frozen_encoder": DEFAULT_VECTORS}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return {**QUICK, "frozen_encoder": write_encoder(tmp_path_factory.mktemp("encoder"), "bert")}


def test_names_alone_make_a_model_and_unlabelled_texts_improve_it(minilm, tickets, caplog):
    names = sorted(set(tickets.label))
    with caplog.at_level(logging.WARNING):
        alone = TextClassifier(**minilm).fit(label_names=names)
    assert "not calibrated" in caplog.text
    assert alone.classes_.tolist() == names
    assert alone.report_.validation_accuracy is None
    assert alone.score(tickets.text, tickets.label) > 0.55

    taught = TextClassifier(**minilm).fit(label_names=names, unlabelled=tickets.text)
    assert taught.score(tickets.text, tickets.label) > alone.score(tickets.text, tickets.label) + 0.05
    assert np.mean(taught.predict(tickets.text, effort="fast") == tickets.label) > 0.6
    assert taught.report_.validation_accuracy is None


def test_a_label_without_rows_is_still_chosen_beside_labels_with_rows(minilm, tickets):
    rows = tickets[tickets.label != "delivery"].groupby("label").head(5)
    classifier = TextClassifier(**minilm).fit(rows.text, rows.label, label_names=sorted(set(tickets.label)))
    assert np.mean(classifier.predict(tickets.text[tickets.label == "delivery"]) == "delivery") > 0.4


def test_texts_with_several_labels_take_names_and_unlabelled_texts_too(tiny, tickets):
    rows = tickets[::6]
    labels = [[label, "long"] if len(text) > 70 else [label] for text, label in zip(rows.text, rows.label, strict=True)]
    classifier = TextClassifier(**tiny).fit(
        rows.text, labels, label_names={"spam": "adverts", "long": None}, unlabelled=tickets.text[:90]
    )
    assert classifier.classes_.tolist() == sorted({*tickets.label, "long", "spam"})
    assert classifier.report_.training_rows > len(rows)


def test_names_are_training_rows_by_default_and_never_validate(tiny, tickets):
    def name_rows(labels, **settings):
        rows = fresh_job(MemoryExamples(tickets.text, labels), None, Settings(**tiny | settings)).rows
        assert rows.is_real[rows.scored].all()
        return rows.texts.at(rows.of_origin(rows.training, Origin.LABEL_NAME))

    assert name_rows(tickets.label) == ["account", "billing", "bug", "delivery", "feature request", "returns"]
    assert name_rows(tickets.label.factorize()[0]) == []
    assert name_rows(tickets.label, effort="fast") == []


def test_names_need_the_frozen_encoder():
    with pytest.raises(InputError, match="--effort auto"):
        TextClassifier(effort="fast").fit(label_names=["billing", "delivery"])


def test_the_command_needs_no_data_and_remembers_the_inboxs_column(tiny, tickets, tmp_path, monkeypatch):
    def train(*arguments):
        return CliRunner().invoke(app, ["train", "--config", "tiny.toml", *arguments], catch_exceptions=False)

    monkeypatch.chdir(tmp_path)
    (tmp_path / "tiny.toml").write_text("\n".join(f"{name} = {json.dumps(value)}" for name, value in tiny.items()))
    (tmp_path / "labels.txt").write_text("billing\ndelivery\n")
    tickets[:40].rename(columns={"text": "message"})[["message"]].to_csv("inbox.csv", index=False)
    printed = train("--labels", "labels.txt", "--unlabelled", "inbox.csv", "-o", "m.keras").stdout
    assert "no validation score" in printed
    classifier = TextClassifier.load("m.keras")
    assert (classifier.classes_.tolist(), classifier.text_columns_) == (["billing", "delivery"], ("message",))

    with pytest.raises(InputError, match="Give DATA"):
        train("-o", "m.keras")
    with pytest.raises(InputError, match="cannot be combined with --from"):
        train("--labels", "labels.txt", "--from", "m.keras", "-o", "m.keras")
