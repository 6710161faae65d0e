"""Runs a network's training steps under a strategy, and moves weights in and out of it."""

import itertools
import random
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_mvn.config import Settings
from keras_mvn.models import NETWORKS, Network
from keras_mvn.text.normalization import RESERVED_TOKENS
from keras_mvn.training.optimizers import OPTIMIZERS
from keras_mvn.training.preparation import TrainingData

BATCHES_AHEAD = 32
IDS = tf.TensorSpec([None, None], tf.int32)


class NetworkFitter:
    """Trains a network whose table has only the tokens that the texts use, which makes it cheap to copy and average."""

    def __init__(self, data: TrainingData, settings: Settings, strategy: tf.distribute.Strategy) -> None:
        self._data, self._settings, self._strategy = data, settings, strategy
        used = data.corpus.uses_token | (np.arange(len(data.vectors)) < len(RESERVED_TOKENS))
        self._used_tokens, self._compact_id = np.flatnonzero(used), (np.cumsum(used) - 1).astype(np.int32)
        policy = "float32" if settings.mixed_precision == "off" else f"mixed_{settings.mixed_precision}"
        with strategy.scope():
            self.network = self._build(data.vectors[used], policy)
            optimizer = OPTIMIZERS[settings.optimizer](settings.learning_rate, embedding_rate=settings.embedding_rate)
            # With float16, Keras wraps the optimiser in one that scales the loss.
            self.network.compile(optimizer, weighted_metrics=["accuracy"], jit_compile=False)
            self.network.optimizer.build(self.network.trainable_weights)
        self._variables = [*self.network.variables, *self.network.optimizer.variables]
        self.initial_variables = self.variables()
        self.step_loop = tf.function(self._step_loop, autograph=False)
        # A plain copy scores other weights without disturbing the replicas.
        self._scorer = self._build(data.vectors[used])
        self._logits = tf.function(self._scorer.logits, input_signature=[IDS], autograph=False)

    def _build(self, vectors: np.ndarray, policy: str = "float32") -> Network:
        # Keras takes its layers' seeds and precision from global state, which belongs to the caller.
        callers_state, callers_policy = random.getstate(), keras.config.dtype_policy()
        random.seed(self._settings.seed)
        keras.config.set_dtype_policy(policy)
        try:
            network = NETWORKS[self._settings.model](len(vectors), self._data.num_classes, **self._settings.of_model())
        finally:
            random.setstate(callers_state)
            keras.config.set_dtype_policy(callers_policy)
        network.embedding.table.assign(vectors)
        return network

    def steps_per_epoch(self, rows: np.ndarray) -> int:
        return -(-len(rows) // (self._settings.batch_size or 1))

    def batches(self, rows: np.ndarray, epoch: int = 0, step: int = 0) -> Any:
        """An endless iterator for `run_steps`, from that place on. Each replica gets its shard of every batch."""
        data, settings = self._data, self._settings

        def generate() -> Iterator[tuple[np.ndarray, ...]]:
            generators = (np.random.default_rng([settings.seed, number]) for number in itertools.count(epoch))
            epochs = (data.corpus.shuffled_batches(rows, settings.batch_size or 1, each) for each in generators)
            for batch in itertools.islice(itertools.chain.from_iterable(epochs), step, None):
                yield compact_id[data.corpus.padded(batch)], data.labels[batch], data.weights[batch]

        compact_id, options = self._compact_id, tf.data.Options()
        options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
        signature = IDS, tf.TensorSpec([None], tf.int32), tf.TensorSpec([None], tf.float32)
        dataset = _endless_dataset(generate(), signature).prefetch(BATCHES_AHEAD)
        return iter(self._strategy.experimental_distribute_dataset(dataset.with_options(options)))

    def run_steps(self, batches: Any, count: int) -> None:
        # Within one call, a collective op must keep its shape, and the number of embedding rows differs by step.
        for steps in [1] * count if self._strategy.num_replicas_in_sync > 1 else [count]:
            self.step_loop(batches, tf.constant(steps))

    def _step_loop(self, batches: Any, count: tf.Tensor) -> None:
        def step(done: tf.Tensor) -> list[tf.Tensor]:
            self._strategy.run(self.network.train_step, (next(batches),))
            return [done + 1]

        tf.while_loop(lambda done: done < count, step, [0], parallel_iterations=1)

    def take_logs(self) -> dict[str, float]:
        """The metrics since the last call."""
        logs = self.network.get_metrics_result()
        self.network.reset_metrics()
        return {name: float(value) for name, value in logs.items()}

    def weights(self) -> list[np.ndarray]:
        return [weight.numpy() for weight in self.network.trainable_weights]

    def variables(self) -> list[np.ndarray]:
        """The weights, with the state of the optimiser and of dropout."""
        return [variable.numpy() for variable in self._variables]

    def set_variables(self, values: list[np.ndarray]) -> None:
        _assign(self._variables, values)

    def logits(self, weights: list[np.ndarray], rows: np.ndarray) -> np.ndarray:
        _assign(self._scorer.trainable_weights, weights)
        return self._data.corpus.map_rows(lambda ids: self._logits(self._compact_id[ids]), rows)

    def finished(self, weights: list[np.ndarray]) -> Network:
        """A float32 network for the whole vocabulary, with no optimiser."""
        _assign(self._scorer.trainable_weights, weights)
        vectors = self._data.vectors.copy()
        vectors[self._used_tokens] = self._scorer.embedding.table.numpy()
        # Rounded to float16, the table is saved in half the space.
        network = self._build(vectors.astype(np.float16).astype(np.float32))
        for target, value in zip(network.trainable_weights, weights, strict=True):
            if target is not network.embedding.table:
                target.assign(value)
        return network


def _assign(variables: list[keras.Variable], values: list[np.ndarray]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)


def _endless_dataset(items: Iterator[tuple[np.ndarray, ...]], signature: tuple[tf.TensorSpec, ...]) -> tf.data.Dataset:
    """`from_generator` would make the whole process give freed memory back at once, which slows every later step."""

    def take(_: tf.Tensor) -> tuple[tf.Tensor, ...]:
        parts = tf.numpy_function(items.__next__, [], [spec.dtype for spec in signature])
        return tuple(tf.ensure_shape(part, spec.shape) for part, spec in zip(parts, signature, strict=True))

    return tf.data.Dataset.range(tf.int64.max).map(tf.autograph.experimental.do_not_convert(take))
