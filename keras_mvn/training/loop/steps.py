"""Runs a network's training steps under a strategy, and moves weights in and out of it."""

import itertools
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_mvn.config import Settings
from keras_mvn.data.labels import class_positions
from keras_mvn.models import NETWORKS, Network
from keras_mvn.models.network import Weights
from keras_mvn.training.corpus import IDS
from keras_mvn.training.job import Job
from keras_mvn.training.optimizers import make_optimizer
from keras_mvn.training.readers import Reader

BATCHES_AHEAD = 32


class NetworkFitter:
    """Holds a compiled network, which starts from `reader` and from the weights of any `earlier` network."""

    def __init__(self, job: Job, reader: Reader, settings: Settings, earlier: Network | None) -> None:
        self._job, self._reader, self._settings, self._earlier = job, reader, settings, earlier
        self._strategy, self.schedule = job.devices.strategy, reader.schedule(settings, job.rows)
        self.corpus = job.rows.texts.tokenized(reader.tokenizer)
        self._tokens = reader.trained_tokens(self.corpus.token_counts)
        self._position_of = np.searchsorted(self._tokens, np.arange(len(self.corpus.token_counts))).astype(np.int32)
        self._has_plain_labels = not job.rows.multi_label and bool((job.rows.targets.data == 1).all())
        policy = "float32" if settings.mixed_precision == "off" else f"mixed_{settings.mixed_precision}"
        with self._strategy.scope():
            self.network = self._build(policy)
            self._compile()
        self.is_slow = reader.is_slow or self.network.reads_sentences
        self._variables = [*self.network.variables, *self.network.optimizer.variables]
        self.initial_snapshot = self.snapshot()
        self.step_loop = tf.function(self._step_loop, autograph=False)
        # A plain copy scores other weights without disturbing the replicas.
        self._scorer = self._build("float32")
        self._logits = tf.function(self._scorer.logits, input_signature=[IDS], autograph=False)

    def _build(self, policy: str) -> Network:
        job, kind, earlier = self._job, NETWORKS[self._settings.model], self._earlier
        arguments = kind.arguments_in(self._settings) | {"num_classes": job.rows.num_classes}
        arguments |= {name: getattr(self.schedule, name) for name in ("embedding_dropout", "encoder_rate")}
        if earlier is not None and earlier.has_binary_heads:
            arguments["class_dim"] = earlier.heads.dim  # It would otherwise narrow with more classes.
        with _keras_state(self._settings.seed, policy):
            network = self._reader.build(kind, self._tokens, multi_label=job.rows.multi_label, **arguments)
        if earlier is not None and job.start is not None:
            inherit_weights(earlier, network, class_positions(job.start.classes, job.rows.classes))
        return network

    def _compile(self) -> None:
        network, schedule = self.network, self.schedule
        optimizer = make_optimizer(self._settings.optimizer, schedule, self.steps_per_epoch(self._job.rows.training))
        # Given by name, a metric would make its variables in the first step, which would then be traced twice.
        kind = keras.metrics.SparseCategoricalAccuracy if self._has_plain_labels else keras.metrics.CategoricalAccuracy
        metrics = None if network.multi_label else [kind(name="accuracy")]
        # With float16, Keras wraps the optimiser in one that scales the loss.
        network.compile(optimizer, weighted_metrics=metrics, jit_compile=False)
        network.optimizer.build(network.trainable_weights)
        if network.transformer and schedule.encoder_rate:
            optimizer.scale_rate(network.transformer.trainable_weights, schedule.encoder_rate / schedule.learning_rate)

    def steps_per_epoch(self, rows: np.ndarray) -> int:
        return -(-len(rows) // self.schedule.batch_size)

    def batches(self, chosen: np.ndarray, epoch: int = 0, step: int = 0) -> Any:
        """An endless iterator for `run_steps`, from that place on. Each replica gets its shard of every batch."""
        # TensorFlow keeps the generator alive, so it must not refer to this object and its networks.
        rows, corpus, position_of = self._job.rows, self.corpus, self._position_of
        seed, size = self._settings.seed, self.schedule.batch_size
        has_plain_labels = self._has_plain_labels

        def generate() -> Iterator[tuple[np.ndarray, ...]]:
            generators = (np.random.default_rng([seed, number]) for number in itertools.count(epoch))
            epochs = (corpus.shuffled_batches(chosen, size, generator) for generator in generators)
            for batch in itertools.islice(itertools.chain.from_iterable(epochs), step, None):
                targets = rows.labels[batch] if has_plain_labels else rows.targets[batch].toarray()
                yield position_of[corpus.padded(batch)], targets, rows.weights[batch]

        options = tf.data.Options()
        options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
        labels = tf.TensorSpec([None], tf.int32) if has_plain_labels else tf.TensorSpec([None, rows.num_classes])
        dataset = _endless_dataset(generate(), (IDS, labels, tf.TensorSpec([None], tf.float32))).prefetch(BATCHES_AHEAD)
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

    def weights(self) -> Weights:
        return self.network.named_weights()

    def snapshot(self) -> list[np.ndarray]:
        """All that training changes: the weights, and the state of the optimiser and of dropout."""
        return [variable.numpy() for variable in self._variables]

    def restore(self, snapshot: list[np.ndarray]) -> None:
        for variable, value in zip(self._variables, snapshot, strict=True):
            variable.assign(value)

    def logits(self, weights: Weights, rows: np.ndarray) -> np.ndarray:
        self._scorer.assign_weights(weights)
        return self.corpus.map_rows(lambda ids: self._logits(self._position_of[ids]), rows)

    def finished(self, weights: Weights) -> Network:
        """A float32 network for the whole vocabulary, with no optimiser."""
        self._scorer.assign_weights(weights)
        with _keras_state(self._settings.seed, "float32"):
            return self._reader.finish(self._scorer, self._tokens)


def inherit_weights(earlier: Network, network: Network, places: np.ndarray) -> None:
    """Copies all but the embedding table to a network that may have more classes. `places` are the earlier ones'."""
    weights = network.named_weights()
    for name, values in earlier.named_weights().items():
        if name == Network.TABLE or name not in weights:
            continue
        grown = [axis for axis, size in enumerate(values.shape) if size != weights[name].shape[axis]]
        if not grown:
            weights[name] = values
            continue
        # Along the axis that has grown, every layer keeps a block of weights for each class in turn.
        block = values.shape[grown[0]] // len(places)
        rows = (places[:, None] * block + np.arange(block)).ravel()
        np.moveaxis(weights[name], grown[0], 0)[rows] = np.moveaxis(values, grown[0], 0)
    network.assign_weights(weights)


@contextmanager
def _keras_state(seed: int, policy: str) -> Iterator[None]:
    """Keras takes its layers' seeds and precision from global state, which belongs to the caller."""
    callers_state, callers_policy = random.getstate(), keras.config.dtype_policy()
    random.seed(seed)
    keras.config.set_dtype_policy(policy)
    try:
        yield
    finally:
        random.setstate(callers_state)
        keras.config.set_dtype_policy(callers_policy)


def _endless_dataset(items: Iterator[tuple[np.ndarray, ...]], signature: tuple[tf.TensorSpec, ...]) -> tf.data.Dataset:
    """`from_generator` would make the whole process give freed memory back at once, which slows every later step."""

    def take(_: tf.Tensor) -> tuple[tf.Tensor, ...]:
        parts = tf.numpy_function(items.__next__, [], [spec.dtype for spec in signature])
        return tuple(tf.ensure_shape(part, spec.shape) for part, spec in zip(parts, signature, strict=True))

    return tf.data.Dataset.range(tf.int64.max).map(tf.autograph.experimental.do_not_convert(take))
