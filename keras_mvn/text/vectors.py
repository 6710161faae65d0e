"""From pretrained vectors to the starting table of a model's own vocabulary."""

import unicodedata
from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from keras_mvn.config import DEFAULT_VECTORS
from keras_mvn.errors import InputError
from keras_mvn.text.normalization import CONTINUATION, as_strings, fold, split_words
from keras_mvn.text.survey import survey_list
from keras_mvn.text.tokenizer import Tokenizer
from keras_mvn.text.vector_sources import WAY_OUT, Entries, locate, read_entries
from keras_mvn.text.vocabulary import choose_vocabulary

# Sources list their commonest tokens first. Later ones are kept only where the training texts use them.
ALWAYS_KEPT = 31_000
PRETRAINED_SCALE = 0.6
RANDOM_SCALE = 0.18


@dataclass(frozen=True)
class Vectors:
    """Tokens, in the form that the tokeniser produces, and a row for each."""

    tokens: list[str]
    table: np.ndarray


def load_vectors(
    texts: Sequence[str], source: str = DEFAULT_VECTORS, dim: int = 256, **tokenizer_options: Any
) -> tuple[Tokenizer, np.ndarray]:
    """A tokeniser and a starting embedding table for a network of your own, as `TextClassifier` makes them.

    Args:
        texts: The training texts, whose common words join the pretrained tokens.
        source: A model-hub name, a folder or a vector file, as for the `vectors` setting.
        dim: The table's width, unless the source is narrower.
        **tokenizer_options: `max_tokens` and `sentences`, as for `Tokenizer`.

    Returns:
        The tokeniser, and a table with a row for each of its ids.
    """
    survey = survey_list(texts)
    vectors = read_vectors(locate(source), survey.texts_with, dim)
    tokenizer = Tokenizer(choose_vocabulary(survey, vectors.tokens), **tokenizer_options)
    return tokenizer, starting_table(tokenizer.get_vocabulary(), vectors, dim, seed=0)


def read_vectors(path: Path, wanted: Container[str], dim: int) -> Vectors:
    try:
        return collect_vectors(read_entries(path), wanted, dim)
    except InputError:
        raise
    except (OSError, EOFError, ValueError, KeyError, safetensors.SafetensorError) as error:
        raise InputError(f"Cannot read vectors from {path}: {error}. {WAY_OUT}") from error


def collect_vectors(entries: Entries, wanted: Container[str], dim: int) -> Vectors:
    kept = [entry for rank, entry in enumerate(entries) if rank < ALWAYS_KEPT or entry[0].casefold() in wanted]
    stems = [token.removeprefix(CONTINUATION) for token, _ in kept]
    words = split_words(fold(as_strings(stems)))
    is_one_word = words.row_lengths().numpy() == 1
    folded = words.values.numpy()[words.row_starts().numpy()[is_one_word]]
    rows: dict[str, int] = {}
    for row, word in zip(np.flatnonzero(is_one_word).tolist(), folded, strict=True):
        rows.setdefault(kept[row][0].removesuffix(stems[row]) + word.decode(errors="replace"), row)
    if not rows:
        raise ValueError("it holds no usable token")
    table = np.stack([kept[row][1]() for row in rows.values()]).astype(np.float32)
    if not np.isfinite(table).all():
        raise ValueError("some of its numbers are not finite")
    return Vectors(list(rows), _principal_components(table, dim))


def _principal_components(table: np.ndarray, dim: int) -> np.ndarray:
    """At most `dim` columns, at the scale that training expects whatever the source's was."""
    centred = table - table.mean(axis=0)
    if dim < table.shape[1]:
        centred = centred @ np.linalg.eigh(centred.T @ centred)[1][:, : -dim - 1 : -1]
    return centred * (PRETRAINED_SCALE / (centred.std() or 1))


def starting_table(vocabulary: Sequence[str], vectors: Vectors | None, dim: int, seed: int) -> np.ndarray:
    """A new word starts from the pretrained pieces that spell it without accents, or else at random."""
    dim = dim if vectors is None else vectors.table.shape[1]
    table = RANDOM_SCALE * np.random.default_rng(seed).standard_normal((len(vocabulary), dim), np.float32)
    if vectors is None:
        return table
    row_of = {token: row for row, token in enumerate(vectors.tokens)}
    rows = np.array([row_of.get(token, -1) for token in vocabulary])
    table[rows >= 0] = vectors.table[rows[rows >= 0]]

    speller = Tokenizer(vectors.tokens)
    reserved = speller.vocabulary_size - len(vectors.tokens)
    new = [index for index in np.flatnonzero(rows < 0).tolist() if not vocabulary[index].startswith(CONTINUATION)]
    spellings = speller.word_pieces.tokenize(as_strings([_without_accents(vocabulary[index]) for index in new]))
    for index, pieces in zip(new, spellings.to_list(), strict=True):
        if pieces and min(pieces) >= reserved:
            table[index] = vectors.table[np.array(pieces) - reserved].sum(axis=0) / len(pieces) ** 0.5
    return table


def _without_accents(word: str) -> str:
    return "".join(part for part in unicodedata.normalize("NFD", word) if not unicodedata.combining(part))
