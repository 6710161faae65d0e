"""The settings that follow the data when they are left unset."""

from typing import Any

import numpy as np

from keras_mvn.config import Settings
from keras_mvn.layers import PretrainedEncoder
from keras_mvn.models import NETWORKS
from keras_mvn.text.survey import LONGEST_TEXT

SHORTEST_LIMIT = 256
TOKENS_PER_WORD = 1.25
# From here on, token vectors have enough examples to move freely without overfitting.
MANY_ROWS = 50_000
LEARNING_RATE, HEAD_RATE_ON_ENCODER = 0.003, 0.0005
# Small encoders take, and need, larger steps.
NARROW_ENCODER, NARROW_RATE, WIDE_RATE = 384, 1e-4, 3e-5
ENCODER_STEPS, ENCODER_STEPS_PER_CLASS, MOST_ENCODER_EPOCHS = 600, 12, 10


def usual_learning_rate(settings: Settings) -> float:
    return settings.learning_rate or (HEAD_RATE_ON_ENCODER if settings.encoder else LEARNING_RATE)


def fit_to_texts(settings: Settings, word_counts: np.ndarray) -> Settings:
    usual = max(np.quantile(word_counts, 0.9) * TOKENS_PER_WORD, SHORTEST_LIMIT)
    largest_batch = 32 if NETWORKS[settings.model].reads_sentences or settings.encoder else 64
    many_rows = len(word_counts) >= MANY_ROWS
    return _where_unset(
        settings,
        max_tokens=min(2 ** int(np.ceil(np.log2(usual))), LONGEST_TEXT),
        batch_size=int(np.clip(len(word_counts) // 16, 8, largest_batch)),
        learning_rate=usual_learning_rate(settings),
        embedding_dropout=0.2 if many_rows else 0.5,
        embedding_rate=1.0 if many_rows else 0.3,
    )


def fit_to_encoder(settings: Settings, encoder: PretrainedEncoder, rows: int, num_classes: int) -> Settings:
    """The learning rates fall to zero over `epochs`, so their number is fixed beforehand."""
    steps = ENCODER_STEPS + ENCODER_STEPS_PER_CLASS * num_classes
    return _where_unset(
        settings,
        encoder_rate=NARROW_RATE if encoder.width <= NARROW_ENCODER else WIDE_RATE,
        epochs=min(-(-steps * (settings.batch_size or 1) // rows), MOST_ENCODER_EPOCHS),
        patience=settings.epochs or MOST_ENCODER_EPOCHS,
    )


def _where_unset(settings: Settings, **chosen: Any) -> Settings:
    return settings.model_copy(update={name: chosen[name] for name in chosen if getattr(settings, name) is None})
