"""Refuses, before any slow work, a network whose encoders for each class cannot fit in memory."""

import os
from pathlib import Path

from keras_mvn.config import Settings
from keras_mvn.errors import InputError

CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))
DEFAULT_BATCH_SIZE = 32  # Assumed while the settings leave it open.
COPIES_OF_WEIGHTS = 5  # The weight, its gradient, two optimiser slots and a working copy.
VALUES_PER_UNIT = 14  # For each token and LSTM unit: seven recorded activations, the output, and their gradients.


def machine_memory() -> int:
    """Bytes of main memory, or the container's limit if that is lower."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in CONTAINER_LIMITS:
        if os.access(path, os.R_OK) and (limit := path.read_text().strip()).isdigit():
            limits.append(int(limit))
    return min(limits)


def encoder_memory(settings: Settings, num_classes: int, tokens_per_text: float | None = None) -> int:
    """Roughly the bytes that training one hierarchical encoder for each class takes."""
    units, most_tokens = settings.lstm_dim, settings.max_sentences * settings.max_words
    length: float = tokens_per_text or settings.max_tokens or most_tokens
    tokens = (settings.batch_size or DEFAULT_BATCH_SIZE) * min(length, most_tokens)
    weights = 8 * units * (settings.embedding_dim + 4 * units) + 4 * units * settings.context_dim
    return int(4 * num_classes * (COPIES_OF_WEIGHTS * weights + VALUES_PER_UNIT * 2 * units * tokens))


def check_memory(settings: Settings, num_classes: int, tokens_per_text: float | None = None) -> None:
    """Raises `InputError` if `amb` or `mb` cannot be trained on this machine. Other networks always pass.

    `tokens_per_text` is the mean length in the longest batch; by default, the most that the settings allow.
    """
    if settings.model not in ("amb", "mb"):
        return
    needed, available = encoder_memory(settings, num_classes, tokens_per_text), machine_memory()
    if needed > available:
        raise InputError(
            f"`{settings.model}` has an encoder for each class. With {num_classes:,} classes it needs about "
            f"{needed / 1e9:,.1f} GB of memory, and this machine has {available / 1e9:,.1f} GB. Use `--model amvn`, "
            "which has the same heads on a shared encoder, or lower `batch_size`, `lstm_dim` or `max_sentences`."
        )
