"""The unknown score: its parts by hand, and how it is set from validation rows."""

import numpy as np
import pytest
from scipy.special import expit

from keras_mvn.models.familiarity import (
    ANY_KNOWN_WORD,
    EVIDENCE,
    KNOWN_TOKENS,
    NEARNESS,
    TrainingSubspace,
    UnknownScore,
    evidence,
    lowered,
)
from keras_mvn.training.unknown import UNKNOWN_FRACTION, fit_unknown_score


def signals(seed, rows=4000, **shifts):
    random = np.random.default_rng(seed)
    noise = {name: random.normal(size=rows) + shifts.get(name, 0) for name in (KNOWN_TOKENS, NEARNESS, EVIDENCE)}
    return {name: values.astype(np.float32) for name, values in noise.items()}


def rejected(score, given):
    return np.mean(np.asarray(score(given)) >= 0.5)


def test_the_parts_give_values_worked_by_hand():
    score = UnknownScore({"a": 2.0, "b": 0.5}, 1.0)
    assert np.allclose(score({"a": np.float32([0, 1]), "b": np.float32([2, 2])}), expit([0, -2]))
    logits = np.float32([[4, 1, 1], [4, 4, 1]])
    assert np.allclose(evidence(logits, multi_label=False), [2, 1])
    assert np.allclose(evidence(logits, multi_label=True), [4, 4])
    assert np.allclose(lowered(logits, np.float32([0.5, 0.75])), [[4, 1, 1], [2, 2, 0.5]])
    assert np.argmax(lowered(logits[:1, ::-1], np.float32([1]))) == 2

    subspace = TrainingSubspace(3, 1)
    subspace.set_weights([np.float32([1, 1, 1]), np.float32([[1], [0], [0]])])
    assert np.allclose(subspace(np.float32([[9, 1, 1], [9, 4, 5]])), [0, -5])


@pytest.mark.parametrize("num_classes", [2, 77])
def test_few_texts_like_the_validation_rows_are_unknown_and_most_unlike_them(num_classes):
    score = fit_unknown_score(signals(0), num_classes)
    assert rejected(score, signals(1)) == pytest.approx(UNKNOWN_FRACTION, abs=0.012)
    assert rejected(score, signals(2, known_tokens=-4, nearness=-4, evidence=-4)) > 0.99


def test_weak_evidence_counts_only_among_many_classes():
    doubtful = signals(1, evidence=-4)
    assert rejected(fit_unknown_score(signals(0), 2), doubtful) < 0.06
    assert rejected(fit_unknown_score(signals(0), 77), doubtful) > 0.9


def test_out_of_scope_texts_teach_it_which_signal_tells():
    taught = fit_unknown_score(signals(0), 2, out_of_scope=signals(1, 200, known_tokens=-4))
    others = signals(2, known_tokens=-4)
    assert rejected(taught, others) > 0.95 > 0.5 > rejected(fit_unknown_score(signals(0), 2), others)
    assert rejected(taught, signals(3)) < 0.06


def test_texts_from_one_template_are_all_known_but_none_without_a_known_word():
    alike = {name: np.ones(100, np.float32) for name in (KNOWN_TOKENS, ANY_KNOWN_WORD, EVIDENCE)}
    score = fit_unknown_score(alike, 3)
    assert (rejected(score, alike), rejected(score, alike | {ANY_KNOWN_WORD: np.zeros(100, np.float32)})) == (0, 1)
