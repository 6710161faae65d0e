import random
import re

import pytest
import tensorflow as tf

from keras_mvn.text.pieces import split_pieces


def as_lists(pieces):
    columns = pieces.values, pieces.starts, pieces.ends, pieces.rows(), pieces.places()
    rows = zip(*(pieces.ragged(column).to_list() for column in columns), strict=True)
    return [list(zip(*row, strict=True)) for row in rows]


def numbered(matches):
    return [[(m[0].encode(), *m.span(), row, place) for place, m in enumerate(own)] for row, own in enumerate(matches)]


@pytest.mark.parametrize("count", [0, 1, 2, 40])
def test_pieces_are_those_that_python_finds(count):
    generator = random.Random(count)
    first, second = (
        ["".join(generator.choices("ab ", k=generator.randrange(4) * 3)) for _ in range(count)] for _ in range(2)
    )
    pieces = split_pieces(tf.constant(first, tf.string), " ")
    joined = pieces.followed_by(split_pieces(tf.constant(second, tf.string), " "))
    kept = joined.where(tf.strings.regex_full_match(joined.values, "a.*"))

    expected = [[*re.finditer("[ab]+", a), *re.finditer("[ab]+", b)] for a, b in zip(first, second, strict=True)]
    assert as_lists(joined) == numbered(expected)
    assert joined.counts().numpy().tolist() == list(map(len, expected))
    assert as_lists(kept) == numbered([[m for m in own if m[0][0] == "a"] for own in expected])


def test_only_the_delimiters_asked_for_are_kept():
    assert split_pieces(tf.constant(["a, b", ""]), "[, ]", ",").ragged().to_list() == [[b"a", b",", b"b"], []]
