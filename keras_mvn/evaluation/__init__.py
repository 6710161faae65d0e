"""Scores of predictions against labels, comparisons of two models, and the HTML report."""

from keras_mvn.evaluation.comparison import Change, Comparison
from keras_mvn.evaluation.grouping import group_rows
from keras_mvn.evaluation.metrics import Answered, ClassScores, Evaluation, GroupScores, score_outcomes
from keras_mvn.evaluation.outcomes import Outcomes, collect_outcomes

__all__ = [
    "Answered",
    "Change",
    "ClassScores",
    "Comparison",
    "Evaluation",
    "GroupScores",
    "Outcomes",
    "collect_outcomes",
    "group_rows",
    "score_outcomes",
]
