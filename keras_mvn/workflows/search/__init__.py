"""Hyper-parameter search with Keras Tuner. Importing this does not load TensorFlow."""

from keras_mvn.workflows.search.plan import Algorithm, SearchPlan
from keras_mvn.workflows.search.tuning import run_search, tune

__all__ = ["Algorithm", "SearchPlan", "run_search", "tune"]
