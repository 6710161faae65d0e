"""Reading pretrained token vectors from the model hub, a folder or a vector file, or training them with word2vec."""

import gzip
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from types import ModuleType

import numpy as np
import safetensors

from keras_mvn.errors import InputError, import_extra
from keras_mvn.text import hub
from keras_mvn.text.hub import TOKENIZER, WEIGHTS
from keras_mvn.text.normalization import CONTINUATION

Entries = Iterable[tuple[str, Callable[[], np.ndarray]]]  # Vectors are parsed only for the tokens that are kept.

VOCABULARY = "vocab.txt"
TABLE_NAMES = ("word_embeddings.weight", "embed_tokens.weight", "wte.weight", "shared.weight", "embedding.weight")
FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
WAY_OUT = "`--vectors none` (in Python, `vectors='none'`) implies `--effort fast`, and trains with no download."


def locate(source: str) -> Path:
    """The local file or folder for `source`, downloaded if need be."""
    return hub.locate(source, (TOKENIZER, WEIGHTS), "vectors", WAY_OUT)


def read_entries(path: Path) -> Entries:
    if path.is_dir():
        return _transformer_entries(path)
    return _binary_entries(path) if ".bin" in path.suffixes else _text_entries(path)


def _entries(tokens: Iterable[str], table: np.ndarray) -> Entries:
    return ((token, row.copy) for token, row in zip(tokens, table, strict=False))


def _transformer_entries(folder: Path) -> Entries:
    with safetensors.safe_open(folder / WEIGHTS, "numpy") as weights:
        names = [name for name in weights.keys() if name.endswith(TABLE_NAMES) or name == "embeddings"]  # noqa: SIM118
        if not names:
            raise ValueError(f"{WEIGHTS} has no table of token vectors")
        table = weights.get_tensor(names[0])
    if not (folder / TOKENIZER).exists():
        return _entries((folder / VOCABULARY).read_text("utf-8").split("\n"), table)
    content, tokens = hub.read_tokenizer(folder)
    return _entries(
        tokens if content["model"].get("continuing_subword_prefix") == CONTINUATION else _as_word_pieces(tokens), table
    )


def _as_word_pieces(tokens: list[str]) -> Iterator[str]:
    """SentencePiece and byte-pair vocabularies mark the start of a word instead of its continuation."""
    byte_level = sum(token.startswith("Ġ") for token in tokens) > sum(token.startswith("▁") for token in tokens)
    for token in tokens:
        piece = token[1:] if token.startswith("Ġ" if byte_level else "▁") else CONTINUATION + token
        # Beyond ASCII, a byte-level token is not the text it stands for.
        yield "" if byte_level and not piece.isascii() else piece


def _text_entries(path: Path) -> Entries:
    """GloVe, or word2vec's and fastText's text form, which starts with a line of two counts."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig", errors="replace") as file:
        first = next(file, "")
        fields = first.split()
        has_counts = len(fields) == 2 and all(map(str.isdigit, fields))
        dim = int(fields[1]) if has_counts else len(fields) - 1
        if dim < 1:
            raise ValueError("its first line is not a token followed by numbers")
        for line in filter(str.strip, chain([] if has_counts else [first], file)):
            yield line.split(maxsplit=1)[0], partial(_parse_vector, line, dim)


def _parse_vector(line: str, dim: int) -> np.ndarray:
    # Some GloVe tokens hold spaces, so the numbers are counted from the end.
    numbers = line.split()[1:][-dim:]
    if len(numbers) < dim:
        raise ValueError(f"a line has {len(numbers)} numbers instead of {dim}")
    return np.array(numbers, np.float32)


def _gensim_models(purpose: str) -> ModuleType:
    how = "install gensim with `conda install -c conda-forge gensim`, or with `scripts/install-gensim` in a clone"
    return import_extra("gensim.models", "word2vec", purpose, how)


def _binary_entries(path: Path) -> Entries:
    models = _gensim_models("Reading a binary vector file")
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        is_fasttext = file.read(4) == FASTTEXT_MAGIC
    if is_fasttext:
        vectors = models.fasttext.load_facebook_vectors(str(path))
    else:
        vectors = models.KeyedVectors.load_word2vec_format(str(path), binary=True, unicode_errors="replace")
    return _entries(vectors.index_to_key, vectors.vectors)


class _Repeatable:
    """gensim reads its sentences once for each epoch, and refuses a generator."""

    def __init__(self, read: Callable[[], Iterator[list[str]]]) -> None:
        self._read = read

    def __iter__(self) -> Iterator[list[str]]:
        return self._read()


def word2vec_entries(
    read_words: Callable[[], Iterator[list[str]]], counts: dict[str, int], total_words: int, dim: int, seed: int
) -> Entries:
    """Vectors for the words in `counts`, trained on one thread so that a seed always gives the same ones."""
    model = _gensim_models("`--vectors word2vec`").Word2Vec(vector_size=dim, min_count=1, workers=1, seed=seed)
    if not counts:
        raise InputError(f"No word is common enough to train word2vec on. {WAY_OUT}")
    model.build_vocab_from_freq(counts)
    model.train(_Repeatable(read_words), total_words=total_words, epochs=model.epochs)
    return _entries(model.wv.index_to_key, model.wv.vectors)
