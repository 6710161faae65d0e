"""Small helpers for `(batch,)` string tensors."""

from collections.abc import Callable, Sequence

import tensorflow as tf


def well_formed(texts: tf.Tensor) -> tf.Tensor:
    """Valid UTF-8 with spaces for NULs, for the ops that fail on the one or stop at the other."""
    return tf.strings.regex_replace(tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8"), r"\x00", " ")


def contains(texts: tf.Tensor, patterns: Sequence[str]) -> tf.Tensor:
    """Whether any of the `patterns` matches somewhere in each text."""
    return tf.strings.regex_full_match(texts, rf"\C*(?:{'|'.join(patterns)})\C*")  # `\C` is any byte, valid or not.


def change_where(
    texts: tf.Tensor, wanted: tf.Tensor, change: Callable[[tf.Tensor], tf.Tensor], inline: bool = True
) -> tf.Tensor:
    """Applies `change` only to the `wanted` texts, and skips it if there are none.

    In a graph, each inlined op takes a little time even when it is skipped. So for a long `change`, turn `inline` off.
    """
    places = tf.where(wanted)
    if not inline and not tf.executing_eagerly():
        signature = [tf.TensorSpec([None], tf.string)]
        change = tf.function(change, signature, autograph=False, experimental_attributes={"_noinline": True})

    def changed() -> tf.Tensor:
        return tf.tensor_scatter_nd_update(texts, places, change(tf.gather_nd(texts, places)))

    return tf.cond(tf.size(places) > 0, changed, lambda: texts)
