import numpy as np
import pytest
import tensorflow as tf

from keras_mvn.layers import SentenceSplitter


def number(ids, max_words, max_sentences):
    numbers, sentence, room = [], 0, 0
    for token in ids:
        if token == 2:
            room = 0
        elif token:
            sentence, room = (sentence, room - 1) if room else (sentence + 1, max_words - 1)
        numbers.append(sentence if token not in (0, 2) and sentence <= max_sentences else 0)
    return numbers, sentence > max_sentences


def test_matches_a_plain_loop():
    ids = np.random.default_rng(0).choice([0, 2, 5, 6, 7], size=(200, 12)).astype("int32")
    layer = SentenceSplitter.from_config(SentenceSplitter(2, max_words=3, max_sentences=3).get_config())
    numbers, unread = zip(*(number(text, 3, 3) for text in ids), strict=True)
    np.testing.assert_array_equal(layer(ids), numbers)
    np.testing.assert_array_equal(layer.unread(ids), unread)
    assert 0 < sum(unread) < len(ids)


def test_a_text_without_end_marks_is_read_whole():
    assert SentenceSplitter(2, max_words=2)(tf.fill((1, 5), 9)).numpy().tolist() == [[1, 1, 2, 2, 3]]


def test_padding_cannot_be_the_end_mark():
    with pytest.raises(ValueError, match="`end_id` must be at least 1"):
        SentenceSplitter(0)
