"""How a network is trained: the settings that follow the data, with their values worked out."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from keras_mvn.config import Settings
from keras_mvn.data import limits
from keras_mvn.models import NETWORKS

LEARNING_RATE = 0.003
# From this many texts on, embeddings have enough examples to move freely without overfitting.
MANY_TEXTS = 50_000
# With very many classes, the output layer takes most of the time. Epochs times rows times classes stay within this.
MOST_SCORES, EPOCH_RANGE = 400_000_000, (2, 40)
# Fine-tuning. A narrow encoder tolerates, and needs, larger steps than a wide one.
HEAD_RATE, NARROW_ENCODER, NARROW_RATE, WIDE_RATE = 0.0005, 384, 1e-4, 3e-5
TUNING_STEPS, TUNING_STEPS_PER_CLASS, MOST_TUNING_EPOCHS = 600, 12, 10


@dataclass(frozen=True)
class Schedule:
    """Fields named after a setting hold its value. `epochs` and `patience` may be left to the loop.

    Attributes:
        anneals: Whether the learning rate warms up and then falls to zero over `epochs`.
    """

    batch_size: int
    learning_rate: float
    averaging: float
    embedding_rate: float = 1.0
    embedding_dropout: float = 0.0
    encoder_rate: float | None = None
    epochs: int | None = None
    patience: int | None = None
    anneals: bool = False


def embedding_schedule(settings: Settings, texts: int, num_classes: int) -> Schedule:
    """For a network that starts from an embedding table."""
    many = texts >= MANY_TEXTS
    defaults: dict[str, Any] = {
        "batch_size": _batch_size(texts, largest=32 if NETWORKS[settings.model].reads_sentences else 64),
        "learning_rate": LEARNING_RATE,
        "embedding_dropout": 0.2 if many else 0.5,
        "embedding_rate": 1.0 if many else 0.3,
    }
    if num_classes > limits.MANY_CLASSES:
        defaults["epochs"] = int(np.clip(MOST_SCORES // (max(texts, 1) * num_classes), *EPOCH_RANGE))
    return Schedule(**defaults | _stated(settings))


def fine_tuning_schedule(settings: Settings, texts: int, num_classes: int, encoder_width: int) -> Schedule:
    """For a network on a transformer. The falling learning rate settles the weights, so they are not averaged."""
    batch_size = settings.batch_size or _batch_size(texts, largest=32)
    steps = TUNING_STEPS + TUNING_STEPS_PER_CLASS * num_classes
    defaults: dict[str, Any] = {
        "batch_size": batch_size,
        "learning_rate": HEAD_RATE,
        "encoder_rate": NARROW_RATE if encoder_width <= NARROW_ENCODER else WIDE_RATE,
        "epochs": min(-(-steps * batch_size // texts), MOST_TUNING_EPOCHS),
        "patience": settings.epochs or MOST_TUNING_EPOCHS,
    }
    return replace(Schedule(**defaults | _stated(settings)), averaging=0, anneals=True)


def _batch_size(texts: int, largest: int) -> int:
    return int(np.clip(texts // 16, 8, largest))


def _stated(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(include={field.name for field in fields(Schedule)}, exclude_none=True)
