"""Running texts in groups of similar length, on all of the process's cores."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np


class GroupSize(NamedTuple):
    """A group holds about `tokens` tokens, padding included, and each text counts as `tokens_per_text` more."""

    tokens: int
    tokens_per_text: int


# A group's work stays in the processor's cache, and a long text never pads a large batch.
STATIC_GROUPS = GroupSize(tokens=8000, tokens_per_text=12)
TRANSFORMER_GROUPS = GroupSize(tokens=384, tokens_per_text=2)


def available_cores() -> int:
    return os.process_cpu_count() or 1


def map_on_cores[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`map` with a thread for each core. The threads end with the call, so a forked child misses none."""
    if len(items) < 2 or (threads := min(available_cores(), len(items))) < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


def padded_groups(ids: np.ndarray, lengths: np.ndarray, size: GroupSize) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields the positions of texts of similar length, and their `(texts, steps)` ids, padded with 0.

    Args:
        ids: All texts' ids, end to end.
        lengths: How many ids each text has.
        size: How much a group holds.
    """
    order = np.argsort(-lengths)
    falling, starts = lengths[order, None], (np.cumsum(lengths) - lengths)[order, None]
    ids, done = np.append(ids, np.int32(0)), 0  # So that there is something to take where all texts are empty.
    while done < len(order):
        steps = np.arange(max(falling[done, 0], 1))
        group = slice(done, done + max(size.tokens // (len(steps) + size.tokens_per_text), 1))
        padded = ids.take(starts[group] + steps, mode="clip")
        padded *= steps < falling[group]
        yield order[group], padded
        done = group.stop
