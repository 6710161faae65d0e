"""Mapping characters through a table in one TensorFlow op, which needs none of ICU's data files.

`FastBertNormalize` applies whatever table its model holds, but tensorflow-text only builds BERT's. This module writes
ours in the same layout: a FlatBuffer with a double-array trie from UTF-8 bytes to places in a pool of replacements.
"""

import functools

import flatbuffers
import numpy as np
import tensorflow as tf
import tensorflow_text as tf_text

from keras_mvn.text.rules import Table

# A node's 32 bits hold the byte that leads to it, whether it has a value, and its children's place XOR its own.
_HAS_VALUE, _OFFSET_SHIFT = 1 << 8, 10
# A value's bits hold two flags, its replacement's place in the pool, and that replacement's length.
_IS_VALUE, _CHANGES, _PLACE_SHIFT = 1 << 31, 1 << 30, 6
# After its first byte, a UTF-8 character has only the 64 bytes from 0x80.
_FIRST_BYTES, _LATER_BYTES, _LOWEST_LATER_BYTE = 256, 64, 0x80


def map_characters(texts: tf.Tensor, table: Table) -> tf.Tensor:
    """`(batch,)` strings with each character that `table` lists replaced. Invalid UTF-8 passes through."""
    return tf_text.FastBertNormalizer(model_buffer=tf.constant(_model(table))).normalize(texts)


@functools.cache
def _model(table: Table) -> np.ndarray:
    pool, values = bytearray(), {}
    for character, text in table.entries.items():
        values[character.encode()] = _CHANGES | len(pool) << _PLACE_SHIFT | len(text.encode())
        pool += text.encode()
    value_of_nul = values.pop(b"\0", 0)  # The trie cannot hold this key.

    builder = flatbuffers.Builder()
    trie_vector = builder.CreateNumpyVector(_trie(values))
    pool_vector = builder.CreateByteVector(bytes(pool))
    builder.StartObject(4)  # Field 0 is a flag that only describes BERT's own table.
    builder.PrependUOffsetTRelativeSlot(1, trie_vector, 0)
    builder.PrependInt32Slot(2, value_of_nul, 0)
    builder.PrependUOffsetTRelativeSlot(3, pool_vector, 0)
    builder.Finish(builder.EndObject())
    return np.frombuffer(builder.Output(), np.uint8)


def _trie(values: dict[bytes, int]) -> np.ndarray:
    """Each prefix gets a block of its own for its children, which wastes a little room and needs no search."""
    prefixes = sorted({key[:length] for key in values for length in range(1, len(key))})
    # Block 0 holds only the root. The child for a byte lies at its parent's base XOR that byte.
    bases = {prefix: (2 * _FIRST_BYTES + n * _LATER_BYTES) ^ _LOWEST_LATER_BYTE for n, prefix in enumerate(prefixes)}
    first_value = 2 * _FIRST_BYTES + len(prefixes) * _LATER_BYTES
    bases |= {key: first_value + n for n, key in enumerate(values)}

    units = np.full(first_value + len(values), _IS_VALUE, np.uint32)  # No byte matches a unit with this bit.
    units[0] = _FIRST_BYTES << _OFFSET_SHIFT
    for key, base in bases.items():
        place = bases.get(key[:-1], _FIRST_BYTES) ^ key[-1]
        units[place] = (place ^ base) << _OFFSET_SHIFT | _HAS_VALUE * (key in values) | key[-1]
    units[first_value:] |= np.fromiter(values.values(), np.uint32)
    return units
