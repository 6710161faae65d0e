"""What has to happen before a model first needs TensorFlow, which most predictions never do."""

import functools
import importlib.util
import os
import sys
from collections.abc import Callable
from pathlib import Path

from keras_mvn.errors import InputError

# The command line puts its quiet import here.
before_import: list[Callable[[], None]] = []
NVIDIA_DRIVER = Path("/dev/nvidiactl")
_forked_from_tensorflow = False


def prepare_tensorflow() -> None:
    """Runs `before_import`, and refuses to go on in a process where TensorFlow would hang."""
    if _forked_from_tensorflow:
        raise InputError(
            "This needs TensorFlow, which hangs in a process that was forked after it was loaded. Start workers with "
            "multiprocessing's `spawn` method, or load the model after the fork. A saved mvn or amvn model predicts "
            "in any process."
        )
    for step in before_import:
        step()


def has_gpu() -> bool:
    """Whether this process can run TensorFlow on a GPU. Only a machine with NVIDIA's driver loads it to find out."""
    return not _forked_from_tensorflow and _tensorflow_sees_gpu()


@functools.cache
def _tensorflow_sees_gpu() -> bool:
    if not NVIDIA_DRIVER.exists() or importlib.util.find_spec("tensorflow") is None:
        return False
    prepare_tensorflow()
    import tensorflow as tf

    return bool(tf.config.get_visible_devices("GPU"))


def _note_fork() -> None:
    global _forked_from_tensorflow
    # TensorFlow's threads start with its first operation, and a forked child has none of them.
    context = sys.modules.get("tensorflow.python.eager.context")
    _forked_from_tensorflow = getattr(context and context.context_safe(), "_initialized", False)


os.register_at_fork(after_in_child=_note_fork)
