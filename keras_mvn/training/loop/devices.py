"""The distribution strategy of a run, and how its workers agree."""

import functools
import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from keras_mvn import cluster
from keras_mvn.config import Settings
from keras_mvn.errors import InputError
from keras_mvn.tensorflow_import import NVIDIA_DRIVER

logger = logging.getLogger(__name__)

TOO_LATE = "must be set up before TensorFlow runs anything. Train first in a new process"
GPU_HINT = "An NVIDIA GPU on Linux needs the `gpu` extra: reinstall with `pip install '.[gpu]'`."


@dataclass(frozen=True)
class Devices:
    strategy: tf.distribute.Strategy
    is_chief: bool = True
    has_workers: bool = False

    def from_chief(self, message: bytes) -> bytes:
        """The chief's `message`, on every worker. All of them must call this at the same point."""
        if not self.has_workers:
            return message
        message = message if self.is_chief else b""
        size = int(self._sum(np.array([len(message)], np.int64))[0])
        words = np.frombuffer(message.ljust(size + 8 - size % 8, b"\0"), np.int64)
        return self._sum(words).tobytes()[:size]

    def anywhere(self, condition: bool) -> bool:
        """Whether `condition` holds on any worker. All of them must call this at the same point."""
        return bool(self._sum(np.array([condition], np.int64))[0]) if self.has_workers else condition

    def _sum(self, words: np.ndarray) -> np.ndarray:
        """Over the workers, each counted once however many replicas it has."""
        parts = iter([words])
        values = self.strategy.experimental_distribute_values_from_function(
            lambda _: tf.constant(next(parts, np.zeros_like(words)))
        )
        return self.strategy.reduce("SUM", values, axis=None).numpy()

    @contextmanager
    def reporting_lost_workers(self) -> Iterator[None]:
        try:
            yield
        except tf.errors.OpError as error:
            lost = tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError
            if not self.has_workers or not isinstance(error, lost):
                raise
            raise InputError("Another worker stopped. Repeat the command on every worker to resume.") from error


def choose_devices(settings: Settings) -> Devices:
    # By default TensorFlow takes all of a GPU's memory. It reads this when it first uses the GPU.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if tf.distribute.has_strategy():
        raise InputError("Call `fit` outside a strategy's scope, and choose one with the `strategy` setting.")
    gpus = len(tf.config.get_visible_devices("GPU"))
    if gpus < settings.min_gpus:
        raise InputError(f"`min_gpus` is {settings.min_gpus}, but TensorFlow sees {gpus}. {GPU_HINT}")
    has_workers = cluster.has_workers(settings.strategy)
    if settings.cpu_replicas and (has_workers or settings.strategy == "single"):
        raise InputError("`cpu_replicas` needs the auto or mirrored strategy, on one machine.")

    if has_workers:
        strategy = _multi_worker()
    elif settings.cpu_replicas:
        strategy = _mirrored(_split_cpu(settings.cpu_replicas))
    elif settings.strategy == "mirrored" or (settings.strategy != "single" and gpus > 1):
        strategy = _mirrored(tuple(f"GPU:{index}" for index in range(gpus)) or ("CPU:0",))
    else:
        hint = f" {GPU_HINT}" if NVIDIA_DRIVER.exists() else ""
        logger.info("Device: %s", "GPU:0." if gpus else f"CPU:0, as no GPU was found.{hint}")
        return Devices(tf.distribute.get_strategy())
    local = ", ".join(name.rpartition("device:")[2] for name in strategy.extended.worker_devices)
    logger.info("Devices: %s, of %d replicas in all.", local, strategy.num_replicas_in_sync)
    return Devices(strategy, cluster.is_chief(settings.strategy), has_workers)


def _split_cpu(count: int) -> tuple[str, ...]:
    cpu = tf.config.list_physical_devices("CPU")[0]
    if len(tf.config.get_logical_device_configuration(cpu) or [cpu]) < count:
        try:
            tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * count)
        except RuntimeError:
            raise InputError(f"`cpu_replicas` {TOO_LATE}.") from None
    return tuple(f"CPU:{index}" for index in range(count))


# Strategies are kept, because two in one process would give their collective ops the same keys.
@functools.cache
def _mirrored(devices: tuple[str, ...]) -> tf.distribute.Strategy:
    on_cpu = devices[0].startswith("CPU")
    return tf.distribute.MirroredStrategy(devices, tf.distribute.ReductionToOneDevice() if on_cpu else None)


@functools.cache
def _multi_worker() -> tf.distribute.Strategy:
    logger.info("Waiting for the other workers.")
    try:
        return tf.distribute.MultiWorkerMirroredStrategy()
    except RuntimeError:
        raise InputError(f"The multi-worker strategy {TOO_LATE}.") from None
    except (ValueError, tf.errors.OpError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"Cannot join the workers. Check TF_CONFIG, and that its ports are free: {reason}") from error
    finally:
        # TensorFlow has put in a handler of its own, which only takes note of the signal.
        handler = signal.getsignal(signal.SIGTERM)
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
