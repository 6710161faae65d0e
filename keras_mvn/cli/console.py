"""Keeps standard error for our own messages."""

import functools
import gc
import importlib
import logging
import os
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from keras_mvn.classifier import TextClassifier

# Keras loads these if it can, for features that no command uses. Together they take two seconds.
KERAS_EXTRAS = ("matplotlib.pyplot", "pandas", "sklearn")


def show_messages() -> None:
    logger = logging.getLogger("keras_mvn")
    logger.handlers = [logging.StreamHandler(sys.stderr)]
    logger.setLevel(logging.INFO)
    logger.propagate = False


@functools.cache
def load_tensorflow_quietly() -> None:
    """Some of TensorFlow's start-up lines come before it reads its log level, straight to the file descriptor."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # By default TensorFlow takes all of a GPU's memory.
    os.environ["KERAS_BACKEND"] = "tensorflow"
    original = os.dup(2)
    # The import makes many lasting objects. Searching them for garbage, now, later and at exit, takes seconds.
    gc.disable()
    hidden = [name for name in KERAS_EXTRAS if sys.modules.setdefault(name, None) is None]  # type: ignore[arg-type]
    try:
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), 2)
        tensorflow = importlib.import_module("tensorflow")
        importlib.import_module("tensorflow_text")
        tensorflow.config.list_physical_devices()
        tensorflow.get_logger().setLevel(logging.ERROR)
    finally:
        for name in hidden:
            del sys.modules[name]
        gc.freeze()
        gc.enable()
        os.dup2(original, 2)
        os.close(original)


def classifier_class() -> type[TextClassifier]:
    load_tensorflow_quietly()
    from keras_mvn.classifier import TextClassifier

    return TextClassifier
