"""What turns a text into a network's feature rows: a tokeniser with an embedding table, or with a transformer."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from keras_mvn.config import Settings
from keras_mvn.layers import PretrainedEncoder
from keras_mvn.models import Network
from keras_mvn.text import BaseTokenizer
from keras_mvn.text.normalization import RESERVED_TOKENS
from keras_mvn.training.rows import Rows
from keras_mvn.training.schedule import Schedule, embedding_schedule, fine_tuning_schedule


class Reader(ABC):
    """The starting point of a network's lowest layers.

    Attributes:
        is_slow: Whether training takes too long to be done twice unasked.
        pretrained_table: Pretrained embeddings of the tokens, if there are any.
    """

    tokenizer: BaseTokenizer
    is_slow: ClassVar[bool] = False

    @property
    def pretrained_table(self) -> np.ndarray | None:
        return None

    @abstractmethod
    def schedule(self, settings: Settings, rows: Rows) -> Schedule:
        """The training defaults that suit this reader, where `settings` state none."""

    @abstractmethod
    def trained_tokens(self, token_counts: np.ndarray) -> np.ndarray:
        """The ids that the network needs while it trains on texts with these tokens."""

    @abstractmethod
    def build(self, kind: type[Network], tokens: np.ndarray, **arguments: Any) -> Network:
        """A new network that reads each of the `trained_tokens` by its position among them."""

    @abstractmethod
    def finish(self, network: Network, tokens: np.ndarray) -> Network:
        """The trained `network`, reading the tokeniser's own ids."""

    @abstractmethod
    def digest(self) -> str:
        """Differs between readers that start from other weights."""

    def private_tokens(self) -> np.ndarray:
        """For each token, whether it can be part of private data that the tokeniser does not hide."""
        return np.zeros(self.tokenizer.vocabulary_size, bool)


@dataclass(frozen=True)
class TableReader(Reader):
    """The network trains with only the rows of `table` that its texts use, which are cheap to copy and to average."""

    tokenizer: BaseTokenizer
    table: np.ndarray
    is_pretrained: bool

    @property
    def pretrained_table(self) -> np.ndarray | None:
        return self.table if self.is_pretrained else None

    def schedule(self, settings: Settings, rows: Rows) -> Schedule:
        return embedding_schedule(settings, int(rows.is_real[rows.training_and_held_out].sum()), rows.num_classes)

    def trained_tokens(self, token_counts: np.ndarray) -> np.ndarray:
        return np.union1d(np.flatnonzero(token_counts), np.arange(len(RESERVED_TOKENS)))

    def build(self, kind: type[Network], tokens: np.ndarray, **arguments: Any) -> Network:
        network = kind(len(tokens), **arguments | {"embedding_dim": self.table.shape[1]})
        network.embedding.table.assign(self.table[tokens])
        return network

    def finish(self, network: Network, tokens: np.ndarray) -> Network:
        table = self.table.copy()
        table[tokens] = network.embedding.table.numpy()
        whole = type(network).from_config(network.get_config() | {"vocabulary_size": len(table)})
        # Rounded to float16, the table is saved in half the space.
        whole.assign_weights(network.named_weights() | {Network.TABLE: table.astype(np.float16)})
        return whole

    def digest(self) -> str:
        # A rounded summary, because the table's principal components differ in their last bits between machines.
        summary = np.linalg.norm(self.table, axis=1) @ np.linspace(1, 2, len(self.table))
        return f"{summary:.5g} {self.tokenizer.get_vocabulary()}"


@dataclass(frozen=True)
class TransformerReader(Reader):
    """The network fine-tunes a copy of `transformer`."""

    tokenizer: BaseTokenizer
    transformer: PretrainedEncoder
    is_slow: ClassVar[bool] = True

    def schedule(self, settings: Settings, rows: Rows) -> Schedule:
        return fine_tuning_schedule(settings, len(rows.training), rows.num_classes, self.transformer.width)

    def trained_tokens(self, token_counts: np.ndarray) -> np.ndarray:
        return np.arange(len(token_counts))

    def build(self, kind: type[Network], tokens: np.ndarray, **arguments: Any) -> Network:
        return kind(len(tokens), **arguments, transformer=self.transformer.copy())

    def finish(self, network: Network, tokens: np.ndarray) -> Network:
        return network

    def digest(self) -> str:
        return self.transformer.digest()

    def private_tokens(self) -> np.ndarray:
        return np.array([bool(re.search(r"[\d@]", token)) for token in self.tokenizer.get_vocabulary()])
