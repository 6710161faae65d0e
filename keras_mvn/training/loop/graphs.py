"""Lets TensorFlow free the graphs of a finished run."""

from collections.abc import Iterator
from contextlib import contextmanager

from tensorflow.python.framework import ops


@contextmanager
def releasing_graphs() -> Iterator[None]:
    """Graphs traced inside can still be run afterwards, but not differentiated again.

    Each trace of a `tf.custom_gradient`, which Keras's optimisers use too, enters a global registry. That keeps its
    whole graph alive, at tens of megabytes a run, and TensorFlow has no public way to take it out.
    """
    registry = ops._gradient_registry._registry
    earlier = set(registry)
    try:
        yield
    finally:
        for name in registry.keys() - earlier:
            if name.startswith("CustomGradient-"):
                del registry[name]
