import gzip
import json

import huggingface_hub.constants
import numpy as np
import pytest
from safetensors.numpy import save_file

from keras_mvn import InputError, TextClassifier
from keras_mvn.config import DEFAULT_VECTORS
from keras_mvn.text import vectors as vectors_module
from keras_mvn.text.vector_sources import locate
from keras_mvn.text.vectors import Vectors, read_vectors, starting_table
from tests.conftest import QUICK

TABLE = np.array([[1, 0], [-1, 2], [0, -2]], "float32")
GLOVE = "Late 1 0\nrefund -1 2\nlate 9 9\ne-mail 9 9\ncafé 0 -2\n"


def check(path, tokens):
    found = read_vectors(locate(str(path)), (), dim=8)
    assert found.tokens == tokens
    np.testing.assert_allclose(found.table, TABLE * 0.6 / TABLE.std(), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("glove.txt", GLOVE.encode()),
        ("word2vec.txt", f"5 2\n{GLOVE}".encode()),
        ("fasttext.vec.gz", gzip.compress(f"5 2\n{GLOVE}".replace("\n", " \n").encode(), mtime=0)),
        ("windows.txt", f"{GLOVE}\n".replace("\n", "\r\n").encode("utf-8-sig")),
    ],
)
def test_text_files(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    check(tmp_path / name, ["late", "refund", "café"])


def test_binary_files(tmp_path):
    models = pytest.importorskip("gensim.models")
    rows = (word.encode() + b" " + row.tobytes() + b"\n" for word, row in zip("abc", TABLE, strict=True))
    (tmp_path / "word2vec.bin").write_bytes(b"3 2\n" + b"".join(rows))
    check(tmp_path / "word2vec.bin", ["a", "b", "c"])
    model = models.FastText([["late", "late", "refund"]], vector_size=4, min_count=1, bucket=10)
    models.fasttext.save_facebook_model(model, str(tmp_path / "fasttext.bin"))
    assert read_vectors(tmp_path / "fasttext.bin", (), 8).tokens == ["late", "refund"]


@pytest.mark.parametrize(
    "model",
    [
        {"continuing_subword_prefix": "##", "vocab": {"##r": 2, "[PAD]": 0, "late": 1, "go": 3}},
        {"vocab": {"<s>": 0, "Ġlate": 1, "r": 2, "ĠGo": 3}},
        {"vocab": [["<s>", 0], ["▁late", 0], ["r", 0], ["▁go", 0]]},
    ],
)
def test_model_folders(model, tmp_path):
    save_file({"embeddings.word_embeddings.weight": np.pad(TABLE, ((1, 0), (0, 0)))}, tmp_path / "model.safetensors")
    (tmp_path / "tokenizer.json").write_text(json.dumps({"model": model}))
    check(tmp_path, ["late", "##r", "go"])


def test_rare_tokens_are_kept_only_when_wanted(tmp_path, monkeypatch):
    monkeypatch.setattr(vectors_module, "ALWAYS_KEPT", 1)
    (tmp_path / "glove.txt").write_text(GLOVE)
    assert read_vectors(tmp_path / "glove.txt", {"café"}, 8).tokens == ["late", "café"]


def test_a_new_word_starts_from_its_pieces():
    table = starting_table(["##r", "láter"], Vectors(["late", "##r", "go"], TABLE), dim=8, seed=0)
    np.testing.assert_allclose(table, [TABLE[1], (TABLE[0] + TABLE[1]) / 2**0.5])


@pytest.mark.parametrize("content", ["", "text,label\nlate,a\n", "a 1 2\nb 1\n", "a 1 nan\n", "a b c\n"])
def test_a_bad_file_names_the_way_out(content, tmp_path):
    (tmp_path / "bad.txt").write_text(content)
    with pytest.raises(InputError, match="Cannot read vectors.*--vectors none"):
        read_vectors(tmp_path / "bad.txt", (), 8)


def test_missing_vectors_name_the_way_out(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    for source in (DEFAULT_VECTORS, "missing.txt"):
        with pytest.raises(InputError, match="--vectors none"):
            locate(source)


def test_the_papers_vocabulary_and_word2vec(tickets):
    pytest.importorskip("gensim")
    settings = {**QUICK, "vectors": "word2vec", "tokens": "words", "min_count": 6}
    vocabulary = TextClassifier(**settings).fit(tickets.text, tickets.label).keras_model.tokenizer.get_vocabulary()
    counts = tickets.text.str.lower().str.findall(r"\b[a-z]+\b").explode().value_counts()
    assert {word for word in vocabulary[4:] if word.isascii() and word.isalpha()} == set(counts.index[counts > 5])


def test_the_default_vectors_label_words_that_training_never_saw():
    try:
        locate(DEFAULT_VECTORS)
    except InputError:
        pytest.skip("The model hub cannot be reached.")
    animals, vehicles = ["dog", "cat", "horse", "rabbit", "cow", "goat"], ["car", "truck", "bus", "van", "taxi", "jeep"]
    classifier = TextClassifier().fit(animals + vehicles, ["animal"] * 6 + ["vehicle"] * 6)
    assert classifier.predict(["sheep", "kitten", "sedan", "lorry"]).tolist() == ["animal"] * 2 + ["vehicle"] * 2
