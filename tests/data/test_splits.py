import numpy as np
import pytest

from keras_mvn import InputError
from keras_mvn.data.splits import default_share, hold_out, hold_out_groups, hold_out_latest, make_folds, split_by_date


def fingerprints(count):
    return np.random.default_rng(0).integers(2**62, size=count)


def test_sorted_classes_are_stratified_and_a_lone_row_is_trained_on():
    labels = np.array([*np.repeat(range(5), 20), 5])
    assert np.bincount(labels[hold_out(fingerprints(101), labels, 0.15)], minlength=6).tolist() == [3, 3, 3, 3, 3, 0]


def test_copies_stay_together_even_under_different_labels():
    random = np.random.default_rng(1)
    texts, labels = random.choice(fingerprints(300), 1000), random.integers(3, size=1000)
    held = hold_out(texts, labels, 0.15)
    assert 100 < held.sum() < 200
    assert not set(texts[held]) & set(texts[~held])


def test_a_class_of_copies_keeps_its_text():
    assert not hold_out(np.array([1] * 10 + [2] * 10), np.repeat([0, 1], 10), share=0.9).any()


def test_rows_keep_their_side_when_reordered_and_nearly_all_when_the_file_grows():
    texts, labels = fingerprints(2400), np.arange(2400) % 4
    held = hold_out(texts[:2000], labels[:2000], 0.15)
    np.testing.assert_array_equal(hold_out(texts[1999::-1], labels[1999::-1], 0.15)[::-1], held)
    assert (hold_out(texts, labels, 0.15)[:2000] == held).mean() > 0.98


def test_a_large_file_holds_out_a_bounded_number():
    assert hold_out(fingerprints(200_000), np.arange(200_000) % 2, default_share(200_000)).sum() == 5000


def test_groups_stay_whole_and_every_class_keeps_half_its_rows():
    random = np.random.default_rng(0)
    groups = random.integers(40, size=600)
    labels = np.where(groups == 0, 3, groups % 3)
    held = hold_out_groups(groups, labels, 0.15)
    assert not set(groups[held]) & set(groups[~held])
    assert 0.15 <= held.mean() < 0.2
    assert not held[labels == 3].any()


def test_the_latest_days_are_held_out_whole_unless_their_class_is_new():
    dates, labels = np.arange(100) // 10, np.array([0, 1] * 49 + [2, 2])
    assert np.flatnonzero(hold_out_latest(dates, labels, 0.18)).tolist() == list(range(80, 98))


@pytest.mark.parametrize(
    "cells",
    [
        ["2026-02-01 10:00", "2025-12-31", "", "2026-02-03"],
        ["01.02.2026", "31.12.2025", None, "03.02.2026"],
        ["2/1/2026", "12/31/2025", " ", "2/3/2026"],
        [10, 9, "", 11.5],
    ],
)
def test_dates_are_ranked_in_any_one_format(cells):
    assert split_by_date(cells, "Dates").keys.tolist() == [1, 0, -1, 2]


@pytest.mark.parametrize(
    ("cells", "message"), [(["1/2/2026", "2/1/2026"], "day or the month"), (["2026-01-05", "soon"], "'soon'")]
)
def test_unclear_dates_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        split_by_date(cells, "Dates")


def test_folds_keep_copies_together_and_deal_out_each_class():
    keys, labels = np.arange(60) // 2, np.arange(60) // 20
    folds = make_folds(keys, labels, 5)
    assert (folds[::2] == folds[1::2]).all()
    assert (np.bincount(folds * 3 + labels) == 4).all()


@pytest.mark.parametrize(("classes", "size", "expected"), [(10_000, 3, 1000), (10_000, 5, 1000), (1000, 2, 300)])
def test_thousands_of_small_classes_validate_on_a_row_of_some(classes, size, expected):
    labels = np.arange(classes * size) % classes
    held = hold_out(fingerprints(len(labels)), labels, default_share(len(labels), classes))
    assert held.sum() == len(set(labels[held])) == expected
