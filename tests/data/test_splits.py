import numpy as np

from keras_mvn.data.splits import hold_out


def fingerprints(count):
    return np.random.default_rng(0).integers(2**62, size=count)


def test_sorted_classes_are_stratified_and_a_lone_row_is_trained_on():
    labels = np.array([*np.repeat(range(5), 20), 5])
    assert np.bincount(labels[hold_out(fingerprints(101), labels)], minlength=6).tolist() == [3, 3, 3, 3, 3, 0]


def test_copies_stay_together_even_under_different_labels():
    random = np.random.default_rng(1)
    texts, labels = random.choice(fingerprints(300), 1000), random.integers(3, size=1000)
    held = hold_out(texts, labels)
    assert 100 < held.sum() < 200
    assert not set(texts[held]) & set(texts[~held])


def test_a_class_of_copies_keeps_its_text():
    assert not hold_out(np.array([1] * 10 + [2] * 10), np.repeat([0, 1], 10), share=0.9).any()


def test_rows_keep_their_side_when_reordered_and_nearly_all_when_the_file_grows():
    texts, labels = fingerprints(2400), np.arange(2400) % 4
    held = hold_out(texts[:2000], labels[:2000])
    np.testing.assert_array_equal(hold_out(texts[1999::-1], labels[1999::-1])[::-1], held)
    assert (hold_out(texts, labels)[:2000] == held).mean() > 0.98


def test_a_large_file_holds_out_a_bounded_number():
    assert hold_out(fingerprints(200_000), np.arange(200_000) % 2).sum() == 5000
