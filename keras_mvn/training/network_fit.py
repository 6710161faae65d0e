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
from keras_mvn.training.continuation import copy_weights
from keras_mvn.training.corpus import IDS
from keras_mvn.training.defaults import usual_learning_rate
from keras_mvn.training.optimizers import make_optimizer
from keras_mvn.training.training_data import TrainingData

BATCHES_AHEAD = 32


class NetworkFitter:
    """Trains a network whose table has only the tokens that the texts use, which makes it cheap to copy and average."""

    def __init__(self, data: TrainingData, settings: Settings, strategy: tf.distribute.Strategy) -> None:
        self._data, self._settings, self._strategy = data, settings, strategy
        used = (
            data.corpus.token_counts > 0
            if data.reader.transformer is None
            else np.ones_like(data.corpus.token_counts, bool)
        )
        used[: len(RESERVED_TOKENS)] = True
        self._used_tokens, self._compact_id = np.flatnonzero(used), (np.cumsum(used) - 1).astype(np.int32)
        vectors = None if data.reader.vectors is None else data.reader.vectors[used]
        policy = "float32" if settings.mixed_precision == "off" else f"mixed_{settings.mixed_precision}"
        with strategy.scope():
            self.network = self._build(vectors, policy)
            self._compile()
        self._variables = [*self.network.variables, *self.network.optimizer.variables]
        self.initial_variables = self.variables()
        self.step_loop = tf.function(self._step_loop, autograph=False)
        # A plain copy scores other weights without disturbing the replicas.
        self._scorer = self._build(vectors)
        self._logits = tf.function(self._scorer.logits, input_signature=[IDS], autograph=False)

    def _build(self, vectors: np.ndarray | None, policy: str = "float32") -> Network:
        data, settings = self._data, self._settings.of_model()
        if data.start and data.start.model.network.has_binary_heads:
            settings["class_dim"] = data.start.model.network.heads.dim  # Else it would narrow with more classes.
        # Keras takes its layers' seeds and precision from global state, which belongs to the caller.
        callers_state, callers_policy = random.getstate(), keras.config.dtype_policy()
        random.seed(self._settings.seed)
        keras.config.set_dtype_policy(policy)
        try:
            network = NETWORKS[self._settings.model](
                data.tokenizer.vocabulary_size if vectors is None else len(vectors),
                data.num_classes,
                multi_label=data.multi_label,
                transformer=data.reader.transformer.copy() if data.reader.transformer else None,
                **settings,
            )
        finally:
            random.setstate(callers_state)
            keras.config.set_dtype_policy(callers_policy)
        if vectors is not None:
            network.embedding.table.assign(vectors)
        if data.start:
            copy_weights(data.start, network, data.classes)
        return network

    def _compile(self) -> None:
        network, settings = self.network, self._settings
        steps = self.steps_per_epoch(self._data.training_rows) * (settings.epochs or 1)
        optimizer = make_optimizer(settings, steps if network.transformer else None)
        # With float16, Keras wraps the optimiser in one that scales the loss.
        network.compile(optimizer, weighted_metrics=None if network.multi_label else ["accuracy"], jit_compile=False)
        network.optimizer.build(network.trainable_weights)
        if network.transformer and settings.encoder_rate:
            optimizer.scale_rate(
                network.transformer.trainable_weights, settings.encoder_rate / usual_learning_rate(settings)
            )

    def steps_per_epoch(self, rows: np.ndarray) -> int:
        return -(-len(rows) // (self._settings.batch_size or 1))

    def batches(self, rows: np.ndarray, epoch: int = 0, step: int = 0) -> Any:
        """An endless iterator for `run_steps`, from that place on. Each replica gets its shard of every batch."""
        data, settings = self._data, self._settings

        def generate() -> Iterator[tuple[np.ndarray, ...]]:
            generators = (np.random.default_rng([settings.seed, number]) for number in itertools.count(epoch))
            epochs = (data.corpus.shuffled_batches(rows, settings.batch_size or 1, each) for each in generators)
            for batch in itertools.islice(itertools.chain.from_iterable(epochs), step, None):
                targets = data.labels[batch] if data.has_plain_labels else data.targets[batch].toarray()
                yield compact_id[data.corpus.padded(batch)], targets, data.weights[batch]

        compact_id, options = self._compact_id, tf.data.Options()
        options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
        labels = tf.TensorSpec([None], tf.int32) if data.has_plain_labels else tf.TensorSpec([None, data.num_classes])
        signature = IDS, labels, tf.TensorSpec([None], tf.float32)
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
        if self._data.reader.vectors is None:
            return self._scorer
        vectors = self._data.reader.vectors.copy()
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
