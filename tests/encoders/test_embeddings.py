from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import tensorflow as tf

from keras_mvn import InputError
from keras_mvn.text import hub
from keras_mvn.training.branches.embeddings import Embedder
from keras_mvn.training.branches.encoder_choice import choose_encoder

TEXTS = ["my parcel is late", "", "i was charged twice for my order", "my parcel is late", "<p>help</p> \ud83d"]


@pytest.fixture(scope="module")
def embedder(folders):
    return Embedder(folders["bert"], cache=False)


def test_embeddings_are_the_keras_layers_within_int8_rounding(embedder, tickets):
    texts = [*TEXTS[:4], *tickets.text]
    ids = embedder.tokenizer(tf.constant(texts))
    np.testing.assert_allclose(embedder.embed(texts), embedder.encoder(ids), atol=0.02)
    np.testing.assert_array_equal(embedder.count_tokens(texts), np.count_nonzero(ids, axis=1) + 2)
    assert embedder.embed([]).shape == (0, embedder.encoder.width)


def test_private_data_never_reaches_the_encoder(embedder):
    first, second, other = embedder.embed(["card 4111111111111111", "card 5500005555555559", "card refund"])
    np.testing.assert_array_equal(first, second)
    assert not np.allclose(first, other)


def test_a_warm_cache_changes_only_the_time(embedder, folders, tmp_path, monkeypatch):
    cached = Embedder.of(embedder.tokenizer, embedder.encoder, tmp_path)
    cached.embed(TEXTS[::-2])
    expected = embedder.embed(TEXTS)
    np.testing.assert_allclose(cached.embed(TEXTS), expected, atol=1e-6)
    assert not np.allclose(Embedder(folders["distilbert"], cache=tmp_path).embed(TEXTS), expected, atol=0.01)
    monkeypatch.setattr(cached, "_session", None)
    np.testing.assert_allclose(cached.embed(TEXTS), expected, atol=1e-6)


def test_the_cache_can_be_switched_off(embedder, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    Embedder.of(embedder.tokenizer, embedder.encoder, cache=False).embed(TEXTS)
    assert not list(tmp_path.iterdir())
    Embedder.of(embedder.tokenizer, embedder.encoder).embed(TEXTS)
    assert (tmp_path / "keras-mvn/embeddings/vectors.sqlite").exists()


def test_a_failed_download_names_the_fast_effort(monkeypatch):
    def refuse(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    with pytest.raises(InputError, match="--effort fast"):
        Embedder(hub.ENGLISH_ENCODER)
    with pytest.raises(InputError, match="--effort fast"):
        choose_encoder(TEXTS, 2, 100)


def test_all_of_a_models_files_come_from_one_revision(tmp_path, monkeypatch):
    def cached(source, name, revision):
        return str(tmp_path / "old" / name) if name == "config.json" and revision in (None, "old") else None

    def download(source, name, revision):
        downloaded.append(tmp_path / (revision or "new") / name)
        return str(downloaded[-1])

    downloaded: list[Path] = []
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", cached)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert hub.locate("some/encoder", ["config.json", hub.WEIGHTS], "encoder", "") == tmp_path / "old"
    assert downloaded == [tmp_path / "old" / hub.WEIGHTS]


@pytest.mark.parametrize(
    ("texts", "is_english"),
    [
        (["Where is my parcel?", "12345", "🙂", "Wo ist mein Paket?", "Refund please", "The app crashes"], True),
        (["Laparoscopic cholecystectomy for acute cholecystitis in the elderly"], True),
        (["12345"], True),
        (["Meine Bestellung ist noch nicht angekommen", "Where is my parcel?"], False),
        (["Mon colis est arrivé endommagé, que dois-je faire ?"], False),
        (["我的包裹在哪里"], False),
        (["Где моя посылка?"], False),
    ],
)
def test_other_languages_get_the_multilingual_encoder(texts, is_english, caplog):
    try:
        with caplog.at_level("INFO", "keras_mvn"):
            source = choose_encoder(texts, 2, 100)
    except InputError as error:
        pytest.skip(str(error))
    assert source == (hub.ENGLISH_ENCODER if is_english else hub.MULTILINGUAL_ENCODER)
    assert ("multilingual" in caplog.text) != is_english


@pytest.mark.parametrize(("num_classes", "rows"), [(11, 5000), (3, 5)])
def test_many_classes_or_hardly_any_rows_get_the_similarity_encoder(num_classes, rows, folders, monkeypatch):
    monkeypatch.setattr(hub, "locate", lambda *_: Path(folders["bert"]))
    assert choose_encoder(TEXTS, num_classes, rows) == hub.SIMILARITY_ENCODER
    assert choose_encoder(TEXTS, 10, 20) == hub.ENGLISH_ENCODER
