"""What all the networks share: their construction, and training steps that are exact under a strategy."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, ClassVar, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from keras_mvn.config import Architecture, Settings, make_settings
from keras_mvn.errors import InputError
from keras_mvn.layers import PretrainedEncoder, TokenEmbedding
from keras_mvn.layers.common import Tensor, require_positive
from keras_mvn.models.loss_scaling import SharedLossScaleOptimizer

Weights = dict[str, np.ndarray]  # By name, as `Network.named_weights` gives them.


class Term(NamedTuple):
    """A value for each example, logged under its own name. A `weight` of 0 leaves it out of the loss.

    With `counted`, 1 or 0 for each example, the log shows the weighted mean over the counted examples alone.
    """

    values: Tensor
    weight: float
    counted: Tensor | None = None


class Network(keras.Model):
    """A functional model from `(batch, steps)` token ids, padded with 0, to `(batch, num_classes)` probabilities.

    Unless `compile` is given a loss, it minimises cross-entropy against integer labels, or against rows of class
    probabilities.

    Args:
        vocabulary_size: Number of token ids, padding included.
        num_classes: Number of outputs.
        multi_label: Give each class a probability of its own, and train on rows of 0 and 1. Needs binary heads.
        transformer: Supplies the views' feature rows in place of an embedding table. See `load_encoder`.
        **settings: Any of `keras_mvn.config.Settings`. The network keeps and saves those in its `arguments`, which
            it shows as `settings`.
    """

    TABLE = "embedding/table"  # The name of the embedding table among the weights.
    architecture: ClassVar[Architecture]
    arguments: ClassVar[tuple[str, ...]] = ("embedding_dim", "dropout", "token_dropout")
    reads_sentences: ClassVar[bool] = False
    has_binary_heads: ClassVar[bool] = False
    logged_terms: tuple[str, ...] = ()
    # Whether each token's feature row depends on that token alone, so that prediction can look it up in a table.
    folds = False

    def __init__(
        self,
        vocabulary_size: int,
        num_classes: int,
        name: str | None = None,
        multi_label: bool = False,
        transformer: PretrainedEncoder | None = None,
        **settings: Any,
    ) -> None:
        require_positive(num_classes=num_classes)
        if multi_label and not self.has_binary_heads:
            raise InputError(f"{self.architecture} gives a text one label. For several, use amvn, amb or mb.")
        if settings.get("encoder") and transformer is None:
            raise InputError("A network does not load `encoder` itself. Pass the `transformer` from `load_encoder`.")
        if settings.get("vectors", "none") != "none":
            raise InputError(
                "A network does not load `vectors` itself. Get a tokeniser and a table from "
                "`keras_mvn.text.load_vectors`, and assign the table to the network's `embedding.table`."
            )
        checked = make_settings({**settings, "model": self.architecture, "encoder": transformer and transformer.name})
        self.settings = SimpleNamespace(**self.arguments_in(checked))
        self.vocabulary_size = vocabulary_size
        self.num_classes = num_classes
        self.multi_label = multi_label
        self.transformer = transformer
        if transformer is None:
            self.embedding = TokenEmbedding(vocabulary_size, checked.embedding_dim, name="embedding")
        elif checked.encoder_rate == 0:
            transformer.trainable = False
        link = "sigmoid" if multi_label else "softmax"
        self.to_probabilities = keras.layers.Activation(link, dtype="float32", name="probabilities")
        self.make_layers()
        ids = keras.Input((None,), dtype="int32", name="ids")
        super().__init__(inputs=ids, outputs=self.to_probabilities(self.logits(ids)), name=name or self.architecture)
        self.trackers = {term: keras.metrics.Mean(name=term) for term in self.logged_terms}
        self.supports_jit = False  # Shapes depend on the ids. Keras would otherwise turn XLA on wherever it sees a GPU.

    @classmethod
    def arguments_in(cls, settings: Settings) -> dict[str, Any]:
        """The settings that this architecture takes."""
        return {name: getattr(settings, name) for name in cls.arguments}

    def make_layers(self) -> None:
        """Creates the layers, as attributes, from `self.settings`."""
        raise NotImplementedError

    def logits(self, ids: Tensor) -> Tensor:
        """Connects the layers. Runs on symbolic tensors to define the model, and on real ones to predict."""
        raise NotImplementedError

    def named_weights(self) -> Weights:
        """A copy of each trainable weight, under a name that any network of this architecture gives it."""
        return {name: weight.numpy() for name, weight in _by_name(self)}

    def assign_weights(self, weights: Weights) -> None:
        for name, weight in _by_name(self):
            weight.assign(weights[name])

    def unread(self, ids: Tensor) -> Tensor:
        """For each text, whether the network leaves some of its tokens unread."""
        return tf.zeros(tf.shape(ids)[:1], tf.bool)

    def token_attention(self, ids: Tensor) -> dict[str, Tensor]:
        """For each kind of attention, how it falls on the tokens: `(batch, views or classes, steps)`."""
        return {}

    def loss_terms(self, ids: Tensor, labels: Tensor, training: bool) -> tuple[Tensor, dict[str, Term]]:
        """The probabilities, and the terms whose weighted sum is each example's loss."""
        probabilities = self(ids, training=training)
        return probabilities, {"class_loss": Term(self.class_loss(labels, probabilities), 1.0)}

    def class_loss(self, labels: Tensor, probabilities: Tensor) -> Tensor:
        """The compiled loss for each example."""
        soft = len(labels.shape) == 2 and labels.shape[1] == self.num_classes > 1
        loss = keras.losses.get(
            self.loss or ("categorical_crossentropy" if soft else "sparse_categorical_crossentropy")
        )
        return loss.call(labels, probabilities) if isinstance(loss, keras.Loss) else loss(labels, probabilities)

    def compile(self, *args: Any, **kwargs: Any) -> None:
        super().compile(*args, **kwargs)
        scaler = self.optimizer  # type: ignore[has-type]
        if type(scaler) is keras.optimizers.LossScaleOptimizer and not scaler.built:
            self.optimizer = SharedLossScaleOptimizer(
                scaler.inner_optimizer, scaler.initial_scale, scaler.dynamic_growth_steps
            )

    def compile_from_config(self, config: dict[str, Any]) -> None:
        # Keras's own does nothing for a model that overrides `compile`, and a saved optimiser would be lost.
        self.compile(**keras.saving.deserialize_keras_object(config))
        self.optimizer.build(self.trainable_weights)

    def train_step(self, data: Any) -> dict[str, Tensor]:
        with tf.GradientTape() as tape:
            loss = self.optimizer.scale_loss(self._measure(data, training=True))
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return self._logs()

    def test_step(self, data: Any) -> dict[str, Tensor]:
        self._measure(data, training=False)
        return self._logs()

    def _measure(self, data: Any, training: bool) -> Tensor:
        """Updates the metrics, and returns this replica's part of the whole batch's mean loss."""
        ids, labels, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
        probabilities, terms = self.loss_terms(ids, labels, training)
        weights = 1.0 if sample_weight is None else tf.reshape(tf.cast(sample_weight, "float32"), (-1,))
        values = {name: tf.cast(term.values, "float32") * weights for name, term in terms.items()}
        losses = tf.add_n([term.weight * values[name] for name, term in terms.items()])
        penalty = sum(tf.cast(loss, "float32") for loss in self.losses)

        self._loss_tracker.update_state(losses + penalty)
        for name, tracker in self.trackers.items():
            term = terms[name]
            if term.counted is None:
                tracker.update_state(values[name])
            else:
                tracker.update_state(term.values, sample_weight=term.counted * weights)
        if self._compile_metrics is not None:
            self._compile_metrics.update_state(labels, probabilities, sample_weight)

        # Dividing by the whole batch's size stays exact when shards are uneven or empty.
        replicas = tf.distribute.get_replica_context()
        batch_size = replicas.all_reduce("SUM", tf.cast(tf.shape(ids)[0], "float32"))
        return tf.reduce_sum(losses) / batch_size + penalty / replicas.num_replicas_in_sync

    def _logs(self) -> dict[str, Tensor]:
        logs = self.get_metrics_result()
        if isinstance(self.distribute_strategy, tf.distribute.MultiWorkerMirroredStrategy):
            return {name: value[None] for name, value in logs.items()}  # Keras reduces workers' logs on axis 0.
        return logs

    def _maybe_symbolic_build(self, iterator: Any = None, data_batch: Any = None) -> None:
        # Keras averages the first batch over the replicas, which fails when their shapes differ. One shard will do.
        if self._distribute_strategy is None:
            return
        for _, _, batches in iterator or ():
            data_batch = self.distribute_strategy.experimental_local_results(next(batches))[0]
            break
        super()._maybe_symbolic_build(data_batch=data_batch)

    def get_config(self) -> dict[str, Any]:
        sizes = {"vocabulary_size": self.vocabulary_size, "num_classes": self.num_classes}
        parts = {"multi_label": self.multi_label, "transformer": keras.saving.serialize_keras_object(self.transformer)}
        return {**sizes, **parts, "name": self.name, **vars(self.settings)}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Network:
        # Format 1 saved every setting here, and not only the network's own.
        names = ("vocabulary_size", "num_classes", "name", "multi_label", *cls.arguments)
        transformer = keras.saving.deserialize_keras_object(config["transformer"])
        return cls(**{name: config[name] for name in names if name in config}, transformer=transformer)


def _by_name(network: Network) -> Iterator[tuple[str, keras.Variable]]:
    # A weight's own `path` depends on which layer was being built or loaded when it was made.
    def below(layer: keras.layers.Layer, path: str) -> Iterator[tuple[str, keras.Variable]]:
        yield from ((path + weight.name, weight) for weight in layer._trainable_variables if weight.trainable)
        for child in layer._flatten_layers(include_self=False, recursive=False):
            yield from below(child, f"{path}{child.name}/")

    return below(network, "")
