"""Scores of predictions against labels, comparisons of two models, and the HTML report."""

from keras_mvn.evaluation.comparison import Change, Comparison
from keras_mvn.evaluation.metrics import Answered, ClassScores, Evaluation, score_outcomes
from keras_mvn.evaluation.outcomes import Outcomes, collect_outcomes

__all__ = [
    "Answered",
    "Change",
    "ClassScores",
    "Comparison",
    "Evaluation",
    "Outcomes",
    "collect_outcomes",
    "score_outcomes",
]
