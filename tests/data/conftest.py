import gzip
import io
import logging

import pytest

from keras_mvn.data import read_examples


@pytest.fixture
def saved(tmp_path, caplog):
    """Writes text or bytes to a file, gzipped if its name says so."""
    caplog.set_level(logging.INFO, "keras_mvn.data")

    def save(content, name="data.csv"):
        data = content.encode() if isinstance(content, str) else content
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return path

    return save


@pytest.fixture
def piped(monkeypatch):
    return lambda data: monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))


@pytest.fixture
def pairs():
    """The (text, label) pairs of examples, or of a file."""

    def read(source, *arguments, **keywords):
        examples = source if hasattr(source, "chunks") else read_examples(source, *arguments, **keywords)
        chunks = examples.chunks()
        return [pair for c in chunks for pair in zip(c.texts, examples.classes[c.labels].tolist(), strict=True)]

    return read
