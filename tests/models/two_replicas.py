"""Trains on one device and on two, and prints both results. Logical devices need a process of their own."""

import json

import numpy as np
import tensorflow as tf

tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)

from tests.models.small_networks import IDS, LABELS, WEIGHTS, small_network  # noqa: E402


def train(name, strategy):
    with strategy.scope():
        model = small_network(name, reversal_steps=2)
    # A batch of three splits unevenly, and a batch of one leaves a replica with nothing.
    batches = tf.data.Dataset.from_tensor_slices((IDS[::-1], LABELS, WEIGHTS)).batch(3)
    logs = model.fit(batches, epochs=2, shuffle=False, verbose=0).history
    return {"weights": np.concatenate([np.ravel(weight) for weight in model.get_weights()]).tolist(), **logs}


if __name__ == "__main__":
    strategies = tf.distribute.get_strategy(), tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    print(json.dumps({name: [train(name, strategy) for strategy in strategies] for name in ("mvn", "amb", "amvn")}))
