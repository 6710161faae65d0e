"""Splitting a batch into groups inside the graph, so that a large request is quick and takes little memory.

Most of the ops involved use one thread, so groups run side by side.
"""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from keras_mvn.layers.common import Tensor
from keras_mvn.runtime.batching import GroupSize
from keras_mvn.text import BaseTokenizer

PARALLEL_GROUPS = 8
BYTES_PER_GROUP = 50_000
# A group's work stays in the processor's cache, and a long text never pads a large batch.
STATIC_GROUPS = GroupSize(tokens=10_000, tokens_per_text=16)
TRANSFORMER_GROUPS = GroupSize(tokens=1024, tokens_per_text=2)


def group_size_for(network: Any) -> GroupSize:
    return STATIC_GROUPS if network.transformer is None else TRANSFORMER_GROUPS


def map_groups(
    function: Callable[[Tensor, Tensor], Sequence[Tensor]],
    count: Tensor,
    size_from: Callable[[Tensor], Tensor],
    specs: Sequence[tf.TensorSpec],
) -> list[Tensor]:
    """Joins the outputs of `function(start, end)` over consecutive groups of `count` items."""

    def run_group(start: Tensor, group: Tensor, results: list[tf.TensorArray]) -> tuple[Tensor, Tensor, list]:
        end = tf.minimum(start + tf.maximum(size_from(start), 1), count)
        outputs = zip(results, function(start, end), strict=True)
        return end, group + 1, [result.write(group, output) for result, output in outputs]

    empty = [tf.TensorArray(s.dtype, 0, dynamic_size=True, element_shape=s.shape, infer_shape=False) for s in specs]
    *_, results = tf.while_loop(
        lambda start, *_: start < count, run_group, (0, 0, empty), parallel_iterations=PARALLEL_GROUPS
    )
    return [result.concat() for result in results]


def tokenize_in_groups(tokenizer: BaseTokenizer, texts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """All texts' ids end to end, how many each text has, and whether it was cut."""

    def tokenize(start: Tensor, end: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        ids, cut = tokenizer.tokenize_uncut(texts[start:end])
        return ids.values, tf.cast(ids.row_lengths(), tf.int32), cut

    count, total_bytes = tf.size(texts), tf.reduce_sum(tf.cast(tf.strings.length(texts), tf.int64))
    size = count // tf.cast(total_bytes // BYTES_PER_GROUP + 1, tf.int32) + 1
    specs = [tf.TensorSpec([None], dtype) for dtype in (tf.int32, tf.int32, tf.bool)]
    ids, lengths, cut = map_groups(tokenize, count, lambda _: size, specs)
    return ids, lengths, cut


def map_by_length(
    function: Callable[..., Sequence[Tensor]],
    ids: Tensor,
    lengths: Tensor,
    max_tokens: int,
    specs: Sequence[tf.TensorSpec],
    size: GroupSize,
    beside: Sequence[Tensor] = (),
) -> list[Tensor]:
    """`function`'s outputs for each text, in order.

    It is given the padded ids of texts of similar length, and then those texts' rows of each tensor in `beside`.
    """
    sorted_lengths, order = tf.math.top_k(tf.minimum(lengths, max_tokens), tf.size(lengths))
    # Moved up by one, so that place 0 can be padding.
    ids, starts = tf.pad(ids, [[1, 0]]), tf.gather(tf.cumsum(lengths, exclusive=True) + 1, order)

    def run_padded(start: Tensor, end: Tensor) -> Sequence[Tensor]:
        steps = tf.range(tf.maximum(sorted_lengths[start], 1))
        real = tf.cast(steps < sorted_lengths[start:end, None], tf.int32)
        padded = tf.gather(ids, (starts[start:end, None] + steps) * real)
        return function(padded, *(tf.gather(values, order[start:end]) for values in beside))

    return _map_longest_first(run_padded, sorted_lengths, order, specs, size)


def map_by_bytes(
    function: Callable[[Tensor], Sequence[Tensor]], texts: Tensor, max_tokens: int, specs: Sequence[tf.TensorSpec]
) -> list[Tensor]:
    """As `map_by_length`, for a `function` that takes strings. A text seldom has more tokens than bytes."""
    sorted_lengths, order = tf.math.top_k(tf.minimum(tf.strings.length(texts), max_tokens), tf.size(texts))
    return _map_longest_first(
        lambda start, end: function(tf.gather(texts, order[start:end])), sorted_lengths, order, specs, STATIC_GROUPS
    )


def _map_longest_first(
    function: Callable[[Tensor, Tensor], Sequence[Tensor]],
    sorted_lengths: Tensor,
    order: Tensor,
    specs: Sequence[tf.TensorSpec],
    size: GroupSize,
) -> list[Tensor]:
    def size_from(start: Tensor) -> Tensor:
        return size.tokens // (sorted_lengths[start] + size.tokens_per_text)

    results = map_groups(function, tf.size(order), size_from, specs)
    places = tf.math.invert_permutation(order)
    return [tf.gather(result, places) for result in results]
