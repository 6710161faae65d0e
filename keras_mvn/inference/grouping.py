"""Running a function of padded texts on groups of similar length, inside the graph."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from keras_mvn.layers.common import Tensor

# A group's tokens stay in the processor's cache, and a long text never pads a large batch.
BYTES_PER_GROUP = 96_000
# What a text costs apart from its tokens, in bytes of text.
BYTES_PER_TEXT = 64
# Tokenising uses one thread, so groups run side by side.
PARALLEL_GROUPS = 8


def map_by_length(
    function: Callable[[Tensor], Sequence[Tensor]], texts: Tensor, specs: Sequence[tf.TensorSpec], longest: int
) -> list[Tensor]:
    """`function`'s outputs for all `texts`, in their order. No text counts as more than `longest` bytes."""
    count = tf.size(texts)
    costs, order = tf.math.top_k(tf.minimum(tf.strings.length(texts), longest) + BYTES_PER_TEXT, count)

    def run_group(start: Tensor, group: Tensor, results: list[tf.TensorArray]) -> tuple[Tensor, Tensor, list]:
        end = tf.minimum(start + tf.maximum(BYTES_PER_GROUP // costs[start], 1), count)
        outputs = function(tf.gather(texts, order[start:end]))
        return end, group + 1, [result.write(group, output) for result, output in zip(results, outputs, strict=True)]

    empty = [tf.TensorArray(s.dtype, 0, dynamic_size=True, element_shape=s.shape, infer_shape=False) for s in specs]
    *_, results = tf.while_loop(
        lambda start, *_: start < count, run_group, (0, 0, empty), parallel_iterations=PARALLEL_GROUPS
    )
    places = tf.math.invert_permutation(order)
    return [tf.gather(result.concat(), places) for result in results]
