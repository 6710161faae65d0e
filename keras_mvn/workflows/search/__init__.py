"""Hyper-parameter search with Keras Tuner. Importing this does not load TensorFlow."""

from keras_mvn.workflows.search.plan import SearchPlan
from keras_mvn.workflows.search.tuning import run_search, tune

__all__ = ["SearchPlan", "run_search", "tune"]
