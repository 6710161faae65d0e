"""From examples to all that training needs: a tokeniser, starting vectors, token ids and a validation split."""

import hashlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from keras_mvn.config import Settings
from keras_mvn.data import Examples
from keras_mvn.data.labels import class_positions
from keras_mvn.data.splits import hold_out
from keras_mvn.errors import InputError
from keras_mvn.models import NETWORKS, check_memory
from keras_mvn.text import Tokenizer
from keras_mvn.text.survey import Survey, survey_texts, word_batches
from keras_mvn.text.vector_sources import locate, word2vec_entries
from keras_mvn.text.vectors import Vectors, collect_vectors, read_vectors, starting_table
from keras_mvn.text.vocabulary import LONGEST_TEXT, choose_vocabulary, common_words
from keras_mvn.training.corpus import Corpus

logger = logging.getLogger(__name__)

SHORTEST_LIMIT = 256
TOKENS_PER_WORD = 1.25
# From here on, token vectors have enough examples to move freely without overfitting.
MANY_ROWS = 50_000


@dataclass(frozen=True)
class TrainingData:
    """Rows are numbered through the training examples and on through any validation examples."""

    tokenizer: Tokenizer
    vectors: np.ndarray
    pretrained: bool
    corpus: Corpus
    fingerprints: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    classes: np.ndarray
    training_rows: np.ndarray
    validation_rows: np.ndarray
    validation_given: bool

    @property
    def num_classes(self) -> int:
        return len(self.classes)

    def digest(self) -> str:
        """Changes whenever anything that training reads does."""
        # A rounded summary, because the vectors' principal components differ in their last bits between machines.
        vectors = f"{np.linalg.norm(self.vectors, axis=1) @ np.linspace(0, 1, len(self.vectors)):.5g}"
        digest = hashlib.sha256(repr((self.tokenizer.get_vocabulary(), self.classes.tolist(), vectors)).encode())
        rows = self.labels, self.weights, self.training_rows, self.validation_rows
        for array in (self.corpus.ids, self.corpus.lengths, *rows):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def prepare(examples: Examples, validation: Examples | None, settings: Settings) -> tuple[TrainingData, Settings]:
    """Also returns `settings` with those that depend on the texts filled in."""
    # First, so that a wrong path or an unreachable hub costs no pass over the texts.
    source = None if settings.vectors.lower() in ("none", "word2vec") else locate(settings.vectors)
    labels, weights = _labels_and_weights(examples, examples.classes)
    class_weights = _class_weights(settings.class_weight, examples.classes, np.bincount(labels, weights))
    weights = weights * class_weights[labels]
    survey = survey_texts(_texts(examples), settings.max_tokens or LONGEST_TEXT, settings.seed)
    usable = (weights > 0) & (survey.word_counts > 0)
    if len(np.unique(labels[usable])) < 2:
        raise InputError("Fewer than two classes have a text that is not blank and has a weight above zero.")
    rows = np.flatnonzero(usable)
    settings = _fit_to_texts(settings, survey.word_counts[rows])
    check_memory(settings, len(examples.classes), np.quantile(survey.word_counts, 0.95) * TOKENS_PER_WORD)

    if validation is None:
        held = hold_out(survey.fingerprints[rows], labels[rows], settings.validation_share)
        rows, validation_rows = rows[~held], rows[held]
    else:
        more_labels, more_weights = _labels_and_weights(validation, examples.classes)
        validation_rows = len(labels) + np.flatnonzero(_learnable(more_labels))
        labels = np.concatenate([labels, more_labels])
        weights = np.concatenate([weights, more_weights * class_weights[more_labels]])

    vectors = _pretrained_vectors(source, examples, survey, settings)
    pretrained = () if vectors is None else vectors.tokens
    vocabulary = choose_vocabulary(survey, pretrained, settings.tokens == "pieces", settings.min_count)
    tokenizer = Tokenizer(vocabulary, settings.max_tokens or LONGEST_TEXT, NETWORKS[settings.model].reads_sentences)
    table = starting_table(tokenizer.get_vocabulary(), vectors, settings.embedding_dim, settings.seed)
    corpus = Corpus(tokenizer, examples, *([] if validation is None else [validation]))
    weights = (weights / weights[rows].mean()).astype(np.float32)
    data = TrainingData(
        tokenizer=tokenizer,
        vectors=table,
        pretrained=vectors is not None,
        corpus=corpus,
        fingerprints=survey.fingerprints,
        labels=labels,
        weights=weights,
        classes=examples.classes,
        training_rows=rows,
        validation_rows=validation_rows,
        validation_given=validation is not None,
    )
    return data, settings.model_copy(update={"embedding_dim": table.shape[1]})


def _texts(examples: Examples) -> Iterator[list[str]]:
    return (list(chunk.texts) for chunk in examples.chunks())


def _labels_and_weights(examples: Examples, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Labels as positions in `classes`, or -1."""
    labels, weights = zip(*((chunk.labels, chunk.weights) for chunk in examples.chunks()), strict=True)
    return class_positions(examples.classes, classes)[np.concatenate(labels)], np.concatenate(weights)


def _learnable(validation_labels: np.ndarray) -> np.ndarray:
    known = validation_labels >= 0
    if not known.any():
        raise InputError("No label of the validation data occurs in the training data. Check its label column.")
    if not known.all():
        logger.warning("Left out %d validation rows whose labels the training data lacks.", (~known).sum())
    return known


def _class_weights(setting: str | dict | None, classes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    if setting == "balanced":
        return 1 / np.where(sizes > 0, sizes, 1)
    weights = np.ones(len(classes))
    if isinstance(setting, dict):
        for (label, weight), position in zip(setting.items(), class_positions(list(setting), classes), strict=True):
            if position < 0:
                raise InputError(f"`class_weight` names {label!r}, which is not a label of the training data.")
            weights[position] = weight
    return weights


def _fit_to_texts(settings: Settings, word_counts: np.ndarray) -> Settings:
    usual = max(np.quantile(word_counts, 0.9) * TOKENS_PER_WORD, SHORTEST_LIMIT)
    largest_batch = 32 if NETWORKS[settings.model].reads_sentences else 64
    many_rows = len(word_counts) >= MANY_ROWS
    chosen = {
        "max_tokens": min(2 ** int(np.ceil(np.log2(usual))), LONGEST_TEXT),
        "batch_size": int(np.clip(len(word_counts) // 16, 8, largest_batch)),
        "embedding_dropout": 0.2 if many_rows else 0.5,
        "embedding_rate": 1.0 if many_rows else 0.3,
    }
    return settings.model_copy(update={name: chosen[name] for name in chosen if getattr(settings, name) is None})


def _pretrained_vectors(source: Path | None, examples: Examples, survey: Survey, settings: Settings) -> Vectors | None:
    if settings.vectors.lower() == "none":
        return None
    counts = {word: survey.occurrences[word] for word in common_words(survey, settings.min_count or 1)}
    if source:
        return read_vectors(source, counts, settings.embedding_dim)

    def read_words() -> Iterator[list[str]]:
        for words in word_batches(_texts(examples), settings.max_tokens or LONGEST_TEXT):
            yield from ([word.decode(errors="replace") for word in text] for text in words.to_list())

    entries = word2vec_entries(read_words, counts, int(survey.word_counts.sum()), settings.embedding_dim, settings.seed)
    return collect_vectors(entries, counts, settings.embedding_dim)
