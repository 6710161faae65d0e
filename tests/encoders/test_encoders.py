import shutil
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
import tokenizers

from keras_mvn import InputError, TextClassifier
from keras_mvn.config import DEFAULT_VECTORS
from keras_mvn.models import load_encoder
from keras_mvn.text import hub
from tests.conftest import EXAMPLES, QUICK

AWKWARD = [
    "Where's my  REFUND?!\n\nIt's 3.50 € (café), isn't it… ",
    "  tabs\tand\u00a0hard spaces\r\n",
    "ΟΔΟΣ 你好🙂 naïve İ Việt a\u200bb",
    "",
]


def reference_ids(folder, texts):
    reference = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json").compile()
    return [reference.encode(text, add_special_tokens=False, padding=None, truncation=None).ids for text in texts]


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_ids_match_the_reference(family, folders, tickets):
    tokenizer, _ = load_encoder(folders[family])
    texts = [*AWKWARD, *tickets.text[:50]]
    expected = reference_ids(folders[family], texts)
    assert (tokenizer.split(tf.constant(texts)) - 1).to_list() == expected


@pytest.mark.slow
@pytest.mark.parametrize(("family", "model"), [("bert", "amvn"), ("roberta", "mvn")])
def test_it_saves_loads_without_its_source_explains_and_exports(family, model, folders, tickets, tmp_path):
    source = shutil.copytree(folders[family], tmp_path / "source")
    settings = {**QUICK, "encoder": str(source), "model": model, "epochs": 1, "class_dim": 4}
    classifier = TextClassifier(**settings).fit(tickets.text, tickets.label)
    classifier.save(tmp_path / "m.keras")
    shutil.rmtree(source)
    loaded = TextClassifier.load(tmp_path / "m.keras")
    np.testing.assert_allclose(loaded.predict_proba(AWKWARD), classifier.predict_proba(AWKWARD), atol=1e-6)
    assert loaded.keras_model.digest() == classifier.keras_model.digest()
    assert loaded.report_.at().precision_curve

    (explanation,) = loaded.explain(["my parcel is late, again"])
    assert [word.text for word in explanation.words] == ["my", "parcel", "is", "late", ",", "again"]
    assert sum(explanation.attention["view 1"]) == pytest.approx(1, abs=1e-4)
    assert (loaded.export(tmp_path / "served") / "saved_model.pb").exists()


def test_a_frozen_encoder_stays_and_another_moves_at_its_own_rate(folders, tickets):
    def moved(**settings):
        classifier = TextClassifier(**QUICK | {"epochs": 1}, encoder=folders["bert"], learning_rate=0.1, **settings)
        weights = classifier.fit(tickets.text, tickets.label).keras_model.encoder.network.transformer.weights
        return max(np.abs(now.numpy() - then.numpy()).max() for now, then in zip(weights, start, strict=True))

    start = load_encoder(folders["bert"])[1].weights
    assert moved(encoder_rate=0, pooling="mean") == 0
    assert 1e-5 < moved(encoder_rate=1e-4) < 3e-3  # Adam moves a weight by about the rate in each of 15 steps.


@pytest.mark.slow
def test_it_trains_on_two_replicas_in_mixed_precision(folders, tmp_path):
    options = (
        "--encoder",
        folders["bert"],
        "--cpu-replicas",
        "2",
        "--epochs",
        "1",
        "--set",
        "mixed_precision=bfloat16",
        "--log-dir",
        tmp_path,
    )
    command = sys.executable, "-m", "keras_mvn", "train", EXAMPLES / "tickets.csv", "-o", tmp_path / "m.keras", *options
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    network = TextClassifier.load(tmp_path / "m.keras").keras_model.encoder.network
    assert network.transformer.compute_dtype == "float32"


def test_mistakes_are_named(tmp_path):
    def fit(**settings):
        TextClassifier(**settings).fit(["a", "b"], ["x", "y"])

    with pytest.raises(InputError, match="mvn and amvn"):
        fit(encoder=str(tmp_path), model="han")
    with pytest.raises(InputError, match="Cannot read the encoder"):
        fit(encoder=str(tmp_path))


def test_minilm_learns_from_few_rows(tickets):
    try:
        folder = hub.locate(DEFAULT_VECTORS, ["config.json", hub.TOKENIZER, hub.WEIGHTS], "encoder", "")
    except InputError as error:
        pytest.skip(str(error))
    few, rest = tickets.groupby("label").head(16), tickets.groupby("label").tail(20)
    classifier = TextClassifier(encoder=DEFAULT_VECTORS, vectors="none", epochs=3, ngrams=False, validation_share=0)
    tokenizer = classifier.fit(few.text, few.label).keras_model.encoder.tokenizer
    assert (tokenizer.split(tf.constant(AWKWARD)) - 1).to_list() == reference_ids(folder, AWKWARD)
    assert classifier.score(rest.text, rest.label) > 0.65
