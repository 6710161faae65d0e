"""How a token, or a pair of adjacent tokens, is packed into one integer key.

A single token's key is its id. A pair's key has the second id in its low 32 bits, and the first id plus one above them,
so every pair's key is larger than every token's. The first token of a text is paired with `START`.
"""

from typing import Any

import numpy as np

START = 0  # The padding id, which never comes before a real token.
PAIR_BASE = 2**32


def pack_pairs(first: Any, second: Any) -> Any:
    """The keys of pairs of int64 ids, given as arrays or tensors."""
    return (first + 1) * PAIR_BASE + second


def unpack(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each key's first id, which is -1 for a single token, and its last id."""
    first, last = np.divmod(keys, PAIR_BASE)
    return first - 1, last


def is_pair(keys: np.ndarray) -> np.ndarray:
    return keys >= PAIR_BASE


def adjacent_pairs(ids: Any) -> np.ndarray:
    """For each of `(batch, steps)` ids, the key of the pair that ends there."""
    ids = np.asarray(ids, np.int64)
    return pack_pairs(np.pad(ids, ((0, 0), (1, 0)), constant_values=START)[:, :-1], ids)
