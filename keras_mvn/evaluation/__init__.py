"""Scores of predictions against labels."""

from keras_mvn.evaluation.metrics import ClassScores, Evaluation, score_predictions

__all__ = ["ClassScores", "Evaluation", "score_predictions"]
