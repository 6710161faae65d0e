"""What each stage of a job starts from: pretrained weights in a fresh run, and the earlier model in a continued one.

Both functions give the fields of a `Job` that say so.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from keras_mvn.config import Effort, Settings
from keras_mvn.models import NETWORKS, EncoderHead, load_encoder
from keras_mvn.models.encoders import locate_encoder
from keras_mvn.text import Tokenizer
from keras_mvn.text.normalization import RESERVED_TOKENS
from keras_mvn.text.survey import LONGEST_TEXT, TOKENS_PER_WORD, Survey, words_of
from keras_mvn.text.vector_sources import locate, word2vec_entries
from keras_mvn.text.vectors import Vectors, collect_vectors, read_vectors, starting_table
from keras_mvn.text.vocabulary import choose_vocabulary, common_words
from keras_mvn.trained import Trained
from keras_mvn.training.branches.embeddings import Embedder
from keras_mvn.training.branches.encoder_choice import choose_encoder
from keras_mvn.training.readers import Reader, TableReader, TransformerReader
from keras_mvn.training.rows import Origin, Rows

SHORTEST_LIMIT = 256
TEXTS_TO_CHOOSE_AN_ENCODER = 1000


def check_sources(settings: Settings) -> None:
    """Called first, so that a wrong path or an unreachable model hub costs no pass over the texts."""
    if stated := settings.encoder or settings.frozen_encoder:
        locate_encoder(stated)
    if source := _vectors_source(settings):
        locate(source)


def fresh(rows: Rows, survey: Survey, settings: Settings, effort: Effort) -> dict[str, Any]:
    typical = max(np.quantile(survey.word_counts[rows.training], 0.9) * TOKENS_PER_WORD, SHORTEST_LIMIT)
    max_tokens = settings.max_tokens or min(2 ** int(np.ceil(np.log2(typical))), LONGEST_TEXT)
    parts: dict[str, Any] = {"effort": effort}
    if effort != "fast" and settings.encoder:
        parts["tuned_encoder"] = TransformerReader(*load_encoder(settings.encoder, max_tokens))
    elif effort != "fast":
        real = rows.training[rows.is_real[rows.training]] if rows.is_real[rows.training].any() else rows.training
        sample = rows.texts.at(real[:: len(real) // TEXTS_TO_CHOOSE_AN_ENCODER + 1])
        labelled = len(rows.of_origin(rows.training, Origin.LABELLED))
        source = settings.frozen_encoder or choose_encoder(sample, rows.num_classes, labelled)
        parts["frozen_encoder"] = Embedder(source, settings.max_tokens, settings.cache)

    vectors = _pretrained_vectors(rows, survey, settings)
    tokens = choose_vocabulary(
        survey, vectors.tokens if vectors else (), settings.tokens == "pieces", settings.min_count
    )
    tokenizer = Tokenizer(tokens, max_tokens, NETWORKS[settings.model].reads_sentences)
    table = starting_table(tokenizer.get_vocabulary(), vectors, settings.embedding_dim, settings.seed)
    return parts | {"reader": TableReader(tokenizer, table, is_pretrained=vectors is not None)}


def continued(start: Trained, survey: Survey, settings: Settings) -> dict[str, Any]:
    parts: dict[str, Any] = {"reader": _grown_reader(start, survey, settings)}
    stage, effort = start.model.encoder, settings.effort or start.model.effort
    if stage is None or effort == "fast":
        return parts
    if isinstance(stage.network, EncoderHead):
        parts["frozen_encoder"] = Embedder.of(stage.tokenizer, stage.network.transformer, settings.cache)
    else:
        parts["tuned_encoder"] = TransformerReader(stage.tokenizer, stage.network.transformer)
    return parts | {"effort": effort}


def _grown_reader(start: Trained, survey: Survey, settings: Settings) -> Reader:
    """The model's own reader, with the new texts' words added after its tokens."""
    old, network = start.model.tokenizer, start.model.network
    if network.transformer is not None:  # A format-1 model with an encoder has it in its only stage.
        return TransformerReader(old, network.transformer)
    tokens, table = old.get_vocabulary(), network.embedding.table.numpy()
    own = Vectors(tokens[len(RESERVED_TOKENS) :], table[len(RESERVED_TOKENS) :])
    pretrained = settings.vectors.lower() not in ("none", "word2vec")
    more = choose_vocabulary(survey, own.tokens if pretrained else (), settings.tokens == "pieces", settings.min_count)
    tokenizer = Tokenizer([*tokens, *more], settings.max_tokens or old.max_tokens, old.sentences, old.rules)
    grown = starting_table(tokenizer.get_vocabulary(), own, table.shape[1], settings.seed)
    grown[: len(table)] = table
    return TableReader(tokenizer, grown, pretrained)


def _vectors_source(settings: Settings) -> str | None:
    """A stated encoder supplies the default vectors too, so that a folder is all that offline training needs."""
    if settings.has_default_vectors:
        return settings.encoder or settings.frozen_encoder or settings.vectors
    return None if settings.vectors.lower() in ("none", "word2vec") else settings.vectors


def _pretrained_vectors(rows: Rows, survey: Survey, settings: Settings) -> Vectors | None:
    if settings.vectors.lower() == "none":
        return None
    counts = {word: survey.occurrences[word] for word in common_words(survey, settings.min_count or 1)}
    if source := _vectors_source(settings):
        return read_vectors(locate(source), counts, settings.embedding_dim)

    def read_words() -> Iterator[list[str]]:
        for texts in rows.texts.chunks(rows.training):
            yield from ([word.decode(errors="replace") for word in text] for text in words_of(texts).to_list())

    total = int(survey.word_counts[rows.training].sum())
    entries = word2vec_entries(read_words, counts, total, settings.embedding_dim, settings.seed)
    return collect_vectors(entries, counts, settings.embedding_dim)
