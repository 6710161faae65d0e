"""Fits a network with Keras's own `fit`."""

import itertools
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import keras
import numpy as np
import tensorflow as tf

from keras_mvn.config import Settings
from keras_mvn.models import NETWORKS, Network
from keras_mvn.text.normalization import RESERVED_TOKENS
from keras_mvn.training.callbacks import ProgressBar, WeightAverage
from keras_mvn.training.optimizers import OPTIMIZERS
from keras_mvn.training.preparation import TrainingData

AVERAGES_PER_EPOCH = 4
MOST_STEPS_PER_CALL = 32
IDS = tf.TensorSpec([None, None], tf.int32)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Keras draws its layers' seeds from Python's generator, whose state belongs to the caller."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)


class NetworkFitter:
    """Trains a network whose table has only the tokens that the texts use, which makes it cheap to copy and average.

    Each `fit` starts from the same weights and reuses the traced graph.
    """

    def __init__(self, data: TrainingData, settings: Settings) -> None:
        self.data, self.settings = data, settings
        used = data.corpus.uses_token | (np.arange(len(data.vectors)) < len(RESERVED_TOKENS))
        self._used_tokens, self._compact_id = np.flatnonzero(used), (np.cumsum(used) - 1).astype(np.int32)
        self.network = self._build(data.vectors[used])
        self._start = self.network.get_weights()
        optimizer = OPTIMIZERS[settings.optimizer](settings.learning_rate, embedding_rate=settings.embedding_rate)
        optimizer.build(self.network.trainable_weights)
        self._optimizer_start = [variable.numpy() for variable in optimizer.variables]
        steps_per_call = (
            1 if self.network.reads_sentences else min(self._period(data.training_rows), MOST_STEPS_PER_CALL)
        )
        self.network.compile(optimizer, steps_per_execution=steps_per_call, jit_compile=False)
        self._logits = tf.function(self.network.logits, input_signature=[IDS], autograph=False)

    def _build(self, vectors: np.ndarray) -> Network:
        with _seeded(self.settings.seed):
            network = NETWORKS[self.settings.model](len(vectors), self.data.num_classes, **self.settings.model_dump())
        network.embedding.table.assign(vectors)
        return network

    def steps(self, rows: np.ndarray) -> int:
        return -(-len(rows) // (self.settings.batch_size or 1))

    def _period(self, rows: np.ndarray) -> int:
        return -(-self.steps(rows) // AVERAGES_PER_EPOCH)

    def average(self, rows: np.ndarray) -> WeightAverage:
        return WeightAverage(self.settings.averaging, self._period(rows), self.steps(rows))

    def fit(self, rows: np.ndarray, epochs: int, title: str, callbacks: list[keras.callbacks.Callback]) -> list[dict]:
        """Returns each epoch's logs."""
        self.network.set_weights(self._start)
        self.network.optimizer.set_weights(self._optimizer_start)
        progress = ProgressBar(title, self.steps(rows), self.settings.progress)
        history: list[dict] = []
        record = keras.callbacks.LambdaCallback(on_epoch_end=lambda _, logs: history.append(dict(logs)))
        with progress.bar:
            self.network.fit(
                self._batches(rows), epochs=epochs, callbacks=[*callbacks, record, progress], shuffle=False, verbose=0
            )
        return history

    def _batches(self, rows: np.ndarray) -> tf.data.Dataset:
        data, size, epochs = self.data, self.settings.batch_size or 1, itertools.count()

        def epoch() -> Iterator[tuple[np.ndarray, ...]]:
            generator = np.random.default_rng([self.settings.seed, next(epochs)])
            for batch in data.corpus.shuffled_batches(rows, size, generator):
                yield self._compact_id[data.corpus.padded(batch)], data.labels[batch], data.weights[batch]

        signature = IDS, tf.TensorSpec([None], tf.int32), tf.TensorSpec([None], tf.float32)
        batches = tf.data.Dataset.from_generator(epoch, output_signature=signature)
        return batches.apply(tf.data.experimental.assert_cardinality(self.steps(rows))).prefetch(MOST_STEPS_PER_CALL)

    @contextmanager
    def using(self, weights: list[np.ndarray]) -> Iterator[Callable[[np.ndarray], tf.Tensor]]:
        """Yields the function from ids to logits under other trainable weights."""
        current = [weight.numpy() for weight in self.network.trainable_weights]
        _assign(self.network, weights)
        yield lambda ids: self._logits(self._compact_id[ids])
        _assign(self.network, current)

    def finished(self, weights: list[np.ndarray]) -> Network:
        """A network for the whole vocabulary, with no optimiser."""
        _assign(self.network, weights)
        vectors = self.data.vectors.copy()
        vectors[self._used_tokens] = self.network.embedding.table.numpy()
        # Rounded to float16, the table is saved in half the space.
        network = self._build(vectors.astype(np.float16).astype(np.float32))
        for target, value in zip(network.trainable_weights, weights, strict=True):
            if target is not network.embedding.table:
                target.assign(value)
        return network


def _assign(network: Network, weights: list[np.ndarray]) -> None:
    for target, value in zip(network.trainable_weights, weights, strict=True):
        target.assign(value)
