"""Sets the unknown score from the signals of validation rows, and of out-of-scope texts if there are any."""

import math

import numpy as np
from sklearn.linear_model import LogisticRegression

from keras_mvn.models.familiarity import ANY_KNOWN_WORD, EVIDENCE, KNOWN_TOKENS, NEARNESS, UnknownScore
from keras_mvn.training.blend import Signals

FEWEST_ROWS = 25
# The fraction of texts like the validation rows that count as unknown. Out-of-scope texts can move it within a range.
UNKNOWN_FRACTION, UNKNOWN_FRACTIONS = 0.04, np.linspace(0.005, 0.1, 20)
NO_WORD_PENALTY = 15.0
# Texts from one template hardly vary, and a small step away from them should not count as a large one.
SMALLEST_SPREAD = {KNOWN_TOKENS: 0.03, NEARNESS: 0.01, EVIDENCE: 0.25}


def fit_unknown_score(signals: Signals, num_classes: int, out_of_scope: Signals | None = None) -> UnknownScore:
    """Adds up the standardised signals, so that the score's log-odds rise by 1 with each standard deviation."""
    # Weak evidence for all of many classes suggests one that the model lacks. Among few, it is mere doubt.
    importance = {KNOWN_TOKENS: 0.3 if NEARNESS in signals else 1.0, NEARNESS: 1.0}
    importance[EVIDENCE] = max(math.log(num_classes) - 1.5, 0)
    names = [name for name in importance if name in signals]
    spreads = np.array([max(signals[name].std(), SMALLEST_SPREAD[name]) for name in names])
    own, weights = (
        np.column_stack([signals[name] for name in names]) / spreads,
        np.array([importance[n] for n in names]),
    )
    if out_of_scope:
        other = np.column_stack([out_of_scope[name] for name in names]) / spreads
        is_own = np.arange(len(own) + len(other)) < len(own)
        fitted = LogisticRegression(alpha=10, class_weight="balanced").fit(np.vstack([own, other]), is_own).coef_[0]
        weights = fitted.clip(min=0) + 0.1 * weights  # No signal is dropped, as other texts may be out of scope too.
    weights = weights / max((own @ weights).std(), weights.max(), 1e-6)

    thresholds = np.quantile(own @ weights, UNKNOWN_FRACTIONS if out_of_scope else [UNKNOWN_FRACTION], method="lower")
    rejected = ((other @ weights)[:, None] < thresholds).mean(axis=0) - UNKNOWN_FRACTIONS if out_of_scope else 0
    threshold = thresholds[np.argmax(rejected)] - 1e-3  # Just below it, so that rows which tie are known.
    by_name = dict(zip(names, (weights / spreads).tolist(), strict=True))
    if ANY_KNOWN_WORD in signals and has_words(signals):
        # Letters spell any word, so their being known does not make a text familiar.
        return UnknownScore(by_name | {ANY_KNOWN_WORD: NO_WORD_PENALTY}, float(threshold) + NO_WORD_PENALTY)
    return UnknownScore(by_name, float(threshold))


def has_words(signals: Signals) -> bool:
    """Whether nearly every row has a known word. Rows of names or codes may well have none."""
    lacking = 1 - signals.get(ANY_KNOWN_WORD, np.ones(1))
    return lacking.sum() <= max(UNKNOWN_FRACTION / 2 * len(lacking), 1)
