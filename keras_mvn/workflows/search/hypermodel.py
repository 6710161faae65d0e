"""The networks, for a stock Keras Tuner in a user's own script."""

from typing import TYPE_CHECKING, Any

import keras
import numpy as np

from keras_mvn.config import make_settings
from keras_mvn.errors import InputError, import_extra
from keras_mvn.models import NETWORKS, Network
from keras_mvn.training.loop.graphs import releasing_graphs
from keras_mvn.training.optimizers import OPTIMIZERS
from keras_mvn.training.schedule import LEARNING_RATE
from keras_mvn.workflows.search.space import SpaceSource, draw, read_space

if TYPE_CHECKING:
    import keras_tuner
else:
    keras_tuner = import_extra("keras_tuner", "tune", "HyperModel")

# These belong to our own training loop, in whose place a stock tuner calls `fit`.
LOOP_SETTINGS = {"batch_size", "epochs", "patience", "averaging", "mixed_precision"}


class HyperModel(keras_tuner.HyperModel):
    """Builds and compiles a network from token ids to probabilities. `settings` hold for what `space` leaves out.

    Use `val_cross_entropy` or `val_accuracy` as the objective: `val_loss` changes with the loss weights.

    Args:
        space: As for `tune`, less the batch size and the number of epochs, which are arguments of `search`.
        starting_vectors: A `(vocabulary_size, embedding_dim)` table for every trial to start from.

    >>> hypermodel = HyperModel(vocabulary_size=100, num_classes=3, space={"views": [2, 8]}, model="amvn")
    >>> hypermodel.build(keras_tuner.HyperParameters()).settings.views
    2
    """

    def __init__(
        self,
        vocabulary_size: int,
        num_classes: int,
        space: SpaceSource = None,
        starting_vectors: np.ndarray | None = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        if starting_vectors is not None:
            settings = {"embedding_dim": starting_vectors.shape[-1], **settings}
        self.vocabulary_size, self.num_classes, self.starting_vectors = vocabulary_size, num_classes, starting_vectors
        self.settings = make_settings(settings)
        whole = read_space(space, self.settings.model)
        if space is not None and (unusable := sorted(whole.keys() & LOOP_SETTINGS)):
            raise InputError(f"A HyperModel cannot search `{unusable[0]}`, as it only builds the network. Use `tune`.")
        self.space = {name: values for name, values in whole.items() if name not in LOOP_SETTINGS}

    def build(self, hp: Any) -> Network:
        settings = make_settings({**self.settings.of_model(), **draw(self.space, hp)})
        kind = NETWORKS[settings.model]
        network = kind(self.vocabulary_size, self.num_classes, **kind.arguments_in(settings))
        if self.starting_vectors is not None:
            network.embedding.table.assign(self.starting_vectors)
        metrics = ["accuracy", keras.metrics.SparseCategoricalCrossentropy(name="cross_entropy")]
        optimizer = OPTIMIZERS[settings.optimizer](
            settings.learning_rate or LEARNING_RATE, embedding_rate=settings.embedding_rate
        )
        network.compile(optimizer, weighted_metrics=metrics, jit_compile=False)
        return network

    def fit(self, hp: Any, model: Network, *args: Any, **kwargs: Any) -> Any:
        with releasing_graphs():
            return model.fit(*args, **kwargs)
