"""Choosing a strategy, and the mistakes that are refused before training."""

import json

import pytest
import tensorflow as tf

from keras_mvn import cluster
from keras_mvn.config import Settings
from keras_mvn.errors import InputError
from keras_mvn.training.loop import devices
from keras_mvn.training.loop.devices import choose_devices

WORKERS = {"worker": ["127.0.0.1:1", "127.0.0.1:2"]}


def tf_config(jobs, role="worker", index=0):
    return json.dumps({"cluster": jobs, "task": {"type": role, "index": index}})


@pytest.fixture(autouse=True)
def no_cluster(monkeypatch):
    monkeypatch.delenv("TF_CONFIG", raising=False)


@pytest.mark.parametrize(
    "config",
    [
        "{not json",
        "[]",
        json.dumps({"cluster": WORKERS}),
        tf_config(WORKERS, index=2),
        tf_config(WORKERS, role="ps"),
        tf_config({"worker": "127.0.0.1:1"}),
        tf_config({"worker": ["127.0.0.1", "localhost"]}),
        tf_config({"worker": ["127.0.0.1:1"] * 2}),
    ],
)
def test_a_bad_tf_config_is_refused(config, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", config)
    with pytest.raises(InputError, match="TF_CONFIG must list"):
        cluster.has_workers("auto")
    assert cluster.is_chief("single")


@pytest.mark.parametrize(
    ("jobs", "role", "index", "is_chief"),
    [
        (WORKERS, "worker", 0, True),
        (WORKERS, "worker", 1, False),
        ({**WORKERS, "chief": ["127.0.0.1:3"]}, "worker", 0, False),
        ({**WORKERS, "chief": ["127.0.0.1:3"]}, "chief", 0, True),
    ],
)
def test_there_is_one_chief(jobs, role, index, is_chief, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", tf_config(jobs, role, index))
    assert cluster.is_chief("auto") == is_chief


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"min_gpus": 1000}, "`min_gpus` is 1000.*`gpu` extra"),
        ({"strategy": "multi-worker"}, "needs the TF_CONFIG"),
        ({"strategy": "single", "cpu_replicas": 2}, "auto or mirrored"),
        ({"cpu_replicas": 64}, "before TensorFlow runs anything"),
    ],
)
def test_an_impossible_request_is_refused(settings, message):
    tf.zeros(1)  # Starts TensorFlow.
    with pytest.raises(InputError, match=message):
        choose_devices(Settings(**settings))


def test_a_callers_scope_is_refused():
    with tf.distribute.OneDeviceStrategy("CPU:0").scope(), pytest.raises(InputError, match="outside a strategy"):
        choose_devices(Settings())


@pytest.mark.parametrize("strategy", ["auto", "mirrored", "multi-worker", "single"])
def test_a_lone_machine_mirrors_over_its_gpus_unless_told_not_to(strategy, monkeypatch):
    mirrored = []
    monkeypatch.setenv("TF_CONFIG", tf_config({"worker": ["127.0.0.1:1"]}))
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: ["first", "second"])
    one_device = tf.distribute.OneDeviceStrategy("CPU:0")
    monkeypatch.setattr(devices, "_mirrored", lambda names: mirrored.extend(names) or one_device)
    choose_devices(Settings(strategy=strategy, min_gpus=2))
    assert mirrored == ([] if strategy == "single" else ["GPU:0", "GPU:1"])
