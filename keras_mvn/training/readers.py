"""The tokeniser and token vectors that a run starts with."""

from collections.abc import Iterator
from pathlib import Path

from keras_mvn.config import Settings
from keras_mvn.data import Examples
from keras_mvn.models import NETWORKS, TextModel
from keras_mvn.text import Tokenizer
from keras_mvn.text.normalization import RESERVED_TOKENS
from keras_mvn.text.survey import LONGEST_TEXT, Survey, word_batches
from keras_mvn.text.vector_sources import word2vec_entries
from keras_mvn.text.vectors import Vectors, collect_vectors, read_vectors, starting_table
from keras_mvn.text.vocabulary import choose_vocabulary, common_words
from keras_mvn.training.training_data import Reader


def fresh_reader(source: Path | None, examples: Examples, survey: Survey, settings: Settings) -> Reader:
    vectors = _pretrained_vectors(source, examples, survey, settings)
    pretrained = () if vectors is None else vectors.tokens
    tokenizer = _tokenizer(
        choose_vocabulary(survey, pretrained, settings.tokens == "pieces", settings.min_count), settings
    )
    table = starting_table(tokenizer.get_vocabulary(), vectors, settings.embedding_dim, settings.seed)
    return Reader(tokenizer, table, pretrained=vectors is not None)


def grown_reader(model: TextModel, survey: Survey, settings: Settings) -> Reader:
    """A model's own, with the new texts' words added after its tokens. An encoder's vocabulary stays as it is."""
    if model.network.transformer is not None:
        return Reader(model.tokenizer, transformer=model.network.transformer)
    tokens, table = model.tokenizer.get_vocabulary(), model.network.embedding.table.numpy()
    own = Vectors(tokens[len(RESERVED_TOKENS) :], table[len(RESERVED_TOKENS) :])
    pretrained = settings.vectors.lower() not in ("none", "word2vec")
    more = choose_vocabulary(survey, own.tokens if pretrained else (), settings.tokens == "pieces", settings.min_count)
    tokenizer = _tokenizer([*tokens, *more], settings)
    grown = starting_table(tokenizer.get_vocabulary(), own, settings.embedding_dim, settings.seed)
    grown[: len(table)] = table
    return Reader(tokenizer, grown, pretrained)


def _tokenizer(vocabulary: list[str], settings: Settings) -> Tokenizer:
    return Tokenizer(vocabulary, settings.max_tokens or LONGEST_TEXT, NETWORKS[settings.model].reads_sentences)


def _pretrained_vectors(source: Path | None, examples: Examples, survey: Survey, settings: Settings) -> Vectors | None:
    if settings.vectors.lower() == "none":
        return None
    counts = {word: survey.occurrences[word] for word in common_words(survey, settings.min_count or 1)}
    if source:
        return read_vectors(source, counts, settings.embedding_dim)

    def read_words() -> Iterator[list[str]]:
        for words in word_batches(examples.text_chunks()):
            yield from ([word.decode(errors="replace") for word in text] for text in words.to_list())

    entries = word2vec_entries(read_words, counts, int(survey.word_counts.sum()), settings.embedding_dim, settings.seed)
    return collect_vectors(entries, counts, settings.embedding_dim)
