"""Removing HTML from texts, in TensorFlow."""

import functools

import numpy as np
import tensorflow as tf

from keras_mvn.text.pieces import split_pieces
from keras_mvn.text.rules import Markup, Table
from keras_mvn.text.string_ops import change_where, contains, well_formed

_MOST_DIGITS = 7
_BUCKETS = 2**63 - 1


def is_html(texts: tf.Tensor, markup: Markup) -> tf.Tensor:
    """Whether each of the well-formed `texts` has tags outside quoted code."""
    return contains(tf.strings.regex_replace(texts, markup.code, ""), [markup.evidence])


def remove_markup(texts: tf.Tensor, markup: Markup) -> tf.Tensor:
    """`(batch,)` strings as a browser would show them."""

    def remove(texts: tf.Tensor) -> tf.Tensor:
        texts = well_formed(tf.strings.substr(texts, 0, markup.max_bytes))
        return _decode_entities(change_where(texts, contains(texts, [markup.evidence]), remove_tags), markup)

    def remove_tags(texts: tf.Tensor) -> tf.Tensor:
        shown = texts
        for replacement in markup.replacements:
            shown = tf.strings.regex_replace(shown, replacement.pattern, replacement.text)
        return tf.where(is_html(texts, markup), tf.strings.strip(shown), texts)

    return change_where(texts, contains(texts, [markup.evidence, markup.entity]), remove, inline=False)


def _decode_entities(texts: tf.Tensor, markup: Markup) -> tf.Tensor:
    pieces = split_pieces(texts, markup.entity, markup.entity)
    places = tf.where(tf.strings.regex_full_match(pieces.values, markup.entity))
    entities = tf.gather_nd(pieces.values, places)
    is_number = tf.strings.regex_full_match(entities, "&#.*")
    codes = _code_points(tf.where(is_number, entities, ""))
    characters = tf.raw_ops.UnicodeEncode(
        input_values=codes, input_splits=tf.range(tf.size(codes) + 1), output_encoding="UTF-8"
    )
    keys = tf.where(is_number, "&#" + tf.strings.as_string(codes) + ";", entities)
    decoded = _look_up(keys, markup.entities, tf.where(is_number, characters, entities))
    values = tf.tensor_scatter_nd_update(pieces.values, places, decoded)
    return tf.strings.unsorted_segment_join(values, pieces.rows(), tf.size(texts))


def _code_points(entities: tf.Tensor) -> tf.Tensor:
    """The numbers in decimal and hexadecimal references, such as `&#233;` and `&#xE9;`."""
    padded = "0" * _MOST_DIGITS + tf.strings.regex_replace(entities, "[&#xX;]", "")
    last = tf.strings.substr(padded, -_MOST_DIGITS, _MOST_DIGITS)
    letters = tf.cast(tf.reshape(tf.io.decode_raw(last, tf.uint8), (-1, _MOST_DIGITS)), tf.int32)
    digits = letters % 16 + letters // 64 * 9  # In ASCII, "1" is 0x31, "A" is 0x41 and "a" is 0x61.
    bases = tf.where(tf.strings.regex_full_match(entities, "&#[xX].*"), 16, 10)
    return tf.reduce_sum(digits * bases[:, None] ** tf.range(_MOST_DIGITS - 1, -1, -1), axis=1)


def _look_up(keys: tf.Tensor, entities: Table, defaults: tf.Tensor) -> tf.Tensor:
    """Searches sorted hashes, since a lookup table would be a resource that each export had to track."""
    hashes, texts = _by_hash(entities)
    wanted = tf.strings.to_hash_bucket_fast(keys, _BUCKETS)
    places = tf.minimum(tf.searchsorted(hashes, wanted), len(hashes) - 1)
    return tf.where(tf.gather(hashes, places) == wanted, tf.gather(texts, places), defaults)


@functools.cache
def _by_hash(entities: Table) -> tuple[np.ndarray, np.ndarray]:
    with tf.init_scope():
        hashes = tf.strings.to_hash_bucket_fast([f"&{name};" for name in entities.entries], _BUCKETS).numpy()
    order = np.argsort(hashes)
    return hashes[order], np.array([text.encode() for text in entities.entries.values()], object)[order]
