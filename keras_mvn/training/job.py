"""All that a run starts from."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from keras_mvn.config import Effort, Settings
from keras_mvn.models import NETWORKS
from keras_mvn.trained import Trained
from keras_mvn.training.branches.embeddings import Embedder
from keras_mvn.training.corpus import Corpus
from keras_mvn.training.loop.devices import Devices
from keras_mvn.training.readers import Reader
from keras_mvn.training.rows import Origin, Rows

SHARE_WORTH_REFITTING = 0.05
HALF_TRUSTED_ROWS = 1000


@dataclass(frozen=True)
class Job:
    """Every way of training, be it fresh, continued or distilled, comes down to rows and a starting point.

    Attributes:
        reader: How the fast stage reads a text.
        effort: The default effort of the model, if it gets an encoder stage.
        frozen_encoder, tuned_encoder: What the encoder stage is made of, if there is one.
        start: The model whose weights the branches start from.
        is_out_of_time: Asked every few steps. Once it holds, a network makes do with the epochs that it has had.
    """

    rows: Rows
    settings: Settings
    devices: Devices
    reader: Reader
    effort: Effort = "fast"
    frozen_encoder: Embedder | None = None
    tuned_encoder: Reader | None = None
    start: Trained | None = None
    is_out_of_time: Callable[[], bool] = lambda: False

    @property
    def corpus(self) -> Corpus:
        """The texts in the fast stage's tokens."""
        return self.rows.texts.tokenized(self.reader.tokenizer)

    @property
    def is_slow(self) -> bool:
        """LSTMs and fine-tuned transformers take too long to train twice unasked."""
        return NETWORKS[self.settings.model].reads_sentences or self.reader.is_slow or self.tuned_encoder is not None

    @property
    def refits(self) -> bool:
        """Whether the run ends by training again with its held-out rows."""
        held, labelled = len(self.rows.held_out), self.rows.of_origin(self.rows.training_and_held_out, Origin.LABELLED)
        by_default = held >= SHARE_WORTH_REFITTING * len(labelled) and not self.is_slow
        return held > 0 and (by_default if self.settings.refit is None else self.settings.refit)

    @property
    def trust_in_network(self) -> float:
        """From 0 to 1: the part of its usual weight in the blend that a network earns with this many rows."""
        return len(self.rows.training) / (len(self.rows.training) + HALF_TRUSTED_ROWS)

    @cached_property
    def rehearses(self) -> bool:
        """Whether generated rows stand in for rows that `start` trained on."""
        return self.start is not None and Origin.GENERATED in self.rows.origins

    def digest(self) -> str:
        """Changes whenever anything that the networks train on does."""
        readers = [reader.digest() for reader in (self.reader, self.tuned_encoder) if reader]
        parts = self.rows.digest(), self.settings.of_model(), readers, self.start and self.start.model.digest()
        return hashlib.sha256(repr(parts).encode()).hexdigest()
