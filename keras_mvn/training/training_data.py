"""All that a training run reads."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy import sparse

from keras_mvn.layers import PretrainedEncoder
from keras_mvn.text import BaseTokenizer
from keras_mvn.text.survey import fingerprint_texts
from keras_mvn.trained import Trained
from keras_mvn.training.corpus import Corpus

# A teacher's probabilities below this are dropped, so that memory does not grow with the number of classes.
SMALLEST_TARGET = 1e-4


@dataclass(frozen=True)
class Reader:
    """What turns a text into feature rows when training starts: a tokeniser, and token vectors or a transformer."""

    tokenizer: BaseTokenizer
    vectors: np.ndarray | None = None
    pretrained: bool = False
    transformer: PretrainedEncoder | None = None


@dataclass(frozen=True)
class TrainingData:
    """Rows are numbered through the examples, then any validation examples, then any rows that a model taught.

    Attributes:
        targets: Each row's probability of each class.
        labels: Each row's likeliest class, or 0 throughout if `multi_label`.
        invented: Rows whose texts were made up. They never decide what a model file keeps.
        start: The model whose weights the run starts from.
        replays: Whether invented rows stand in for rows that `start` trained on.
    """

    reader: Reader
    corpus: Corpus
    fingerprints: np.ndarray
    classes: np.ndarray
    targets: sparse.csr_matrix
    labels: np.ndarray
    weights: np.ndarray
    invented: np.ndarray
    training_rows: np.ndarray
    validation_rows: np.ndarray
    validation_given: bool
    labelled_rows: int
    multi_label: bool
    start: Trained | None = None
    teacher: Trained | None = None
    replays: bool = False

    @property
    def tokenizer(self) -> BaseTokenizer:
        return self.reader.tokenizer

    @property
    def num_classes(self) -> int:
        return len(self.classes)

    @property
    def has_plain_labels(self) -> bool:
        return not (self.multi_label or self.teacher or self.replays)

    @property
    def has_soft_labels(self) -> bool:
        """Whether a teacher spreads each row over the classes."""
        return self.teacher is not None and not self.multi_label

    def is_held_out(self, fingerprints: np.ndarray) -> np.ndarray:
        return np.isin(fingerprints, self.fingerprints[self.validation_rows])

    def taught(
        self, chunks: Iterable[list[str]], teach: Callable[[list[str]], np.ndarray], invented: bool
    ) -> "TrainingData":
        """With these texts as more training rows, whose targets `teach` gives. Held-out texts are left out."""
        fingerprints, targets, labels = [self.fingerprints], [self.targets], [self.labels]

        def kept_chunks() -> Iterator[list[str]]:
            for texts in filter(None, chunks):
                found = fingerprint_texts([texts])
                kept = ~self.is_held_out(found)
                if texts := list(compress(texts, kept)):
                    probabilities = teach(texts)
                    fingerprints.append(found[kept])
                    targets.append(as_targets(probabilities))
                    labels.append(probabilities.argmax(axis=1).astype(np.int32) * (not self.multi_label))
                    yield texts

        corpus = Corpus(self.tokenizer, kept_chunks(), self.corpus)
        rows = np.arange(len(self.labels), len(corpus.lengths))
        return replace(
            self,
            corpus=corpus,
            fingerprints=np.concatenate(fingerprints),
            targets=sparse.vstack(targets, format="csr"),
            labels=np.concatenate(labels),
            weights=np.pad(self.weights, (0, len(rows)), constant_values=1),
            invented=np.pad(self.invented, (0, len(rows)), constant_values=invented),
            training_rows=np.concatenate([self.training_rows, rows[corpus.lengths[rows] > 0]]),
        )

    def with_label_names(self) -> "TrainingData":
        """Where texts have several labels, most labels are rare, and a label's name is as good an example as any."""
        if not self.multi_label or self.replays:
            return self
        places: dict[str, list[int]] = {}
        for place, label in enumerate(self.classes.tolist()):
            if words := re.findall(r"[^\W\d_]{2,}", label if isinstance(label, str) else ""):
                places.setdefault(" ".join(words), []).append(place)
        names = [name for name in places if len(places[name]) == 1]

        def own_labels(texts: list[str]) -> np.ndarray:
            return np.equal([places[text] for text in texts], np.arange(self.num_classes)).astype(np.float32)

        return self.taught([names], own_labels, invented=True)

    def digest(self) -> str:
        """Changes whenever anything that training reads does."""
        reader = self.reader
        table = reader.transformer.token_vectors() if reader.transformer else reader.vectors
        assert table is not None
        # A rounded summary, because the vectors' principal components differ in their last bits between machines.
        vectors = f"{np.linalg.norm(table, axis=1) @ np.linspace(1, 2, len(table)):.5g}"
        earlier = [trained.model.digest() for trained in (self.start, self.teacher) if trained]
        digest = hashlib.sha256(
            repr((self.tokenizer.get_vocabulary(), self.classes.tolist(), vectors, earlier)).encode()
        )
        rows = self.labels, self.weights, self.training_rows, self.validation_rows
        label_sets = (self.targets.indices, self.targets.indptr) if self.multi_label and self.teacher is None else ()
        for array in (self.corpus.ids, self.corpus.lengths, *rows, *label_sets):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def as_targets(probabilities: np.ndarray) -> sparse.csr_matrix:
    return sparse.csr_matrix(probabilities * (probabilities >= SMALLEST_TARGET), dtype=np.float32)
