"""Trains on one device and on several, and prints the results. Logical devices need a process of their own."""

import json
import sys

import numpy as np
import tensorflow as tf

from tests.distribution.runs import NO_DROPOUT, flat, make_branch

# Batches of 7 split unevenly, and the last, of one row, leaves a replica with nothing.
SHARDS = {"rows": 22, "batch_size": 7, "validation_share": 0.0, **NO_DROPOUT}
# Adam magnifies the rounding of gradients near zero, which the multi-binary networks have, to about 2e-5.
EXACT = {"mvn": {}, "amb": {"optimizer": "rmsprop"}, "amvn": {"optimizer": "adadelta", "learning_rate": 10.0}}
OTHERS = ("mb", "han", "cnn")


def train(**settings):
    branch = make_branch(**SHARDS | settings)
    initial = flat(branch.fitter.weights().values())
    branch.fit(earlier=[])
    return {
        "replicas": branch.job.devices.strategy.num_replicas_in_sync,
        "rows": len(branch.job.rows.training),
        "moved": float(np.abs(flat(branch.fitter.weights().values()) - initial).max()),
        "copies": [copy.tolist() for copy in copies(branch)],
        "history": branch.loop.state.history,
    }


def copies(branch):
    """Each replica's weights."""
    local = branch.job.devices.strategy.experimental_local_results
    parts = (local(weight.value) for weight in branch.fitter.network.trainable_weights)
    return [flat(part.numpy() for part in replica) for replica in zip(*parts, strict=True)]


def overflow(**settings):
    """Two float16 steps. In the second, a row of the last replica is too heavy."""
    branch = make_branch(**SHARDS | settings, mixed_precision="float16")
    fitter, data, results = branch.fitter, branch.job.rows, []
    fitter.network.optimizer.dynamic_scale.assign(256.0)
    rows = data.training[:7]
    longest = rows[fitter.corpus.lengths[rows] == fitter.corpus.lengths[rows].max()]  # A batch is sorted by length.
    for weight in (1.0, 1e9):
        data.weights[longest], before = weight, np.array(copies(branch))
        fitter.run_steps(fitter.batches(rows), 1)
        moved = np.abs(copies(branch) - before).max(axis=1).tolist()
        results.append({"moved": moved, "scale": float(fitter.network.optimizer.dynamic_scale.numpy())})
    return results


def run_case(name, several):
    if name == "overflow":
        return overflow(**several)
    results = {"several": train(model=name, **EXACT.get(name, {}), **several)}
    if name in EXACT:
        results["one"] = train(model=name, strategy="single", **EXACT[name])
    return results


if __name__ == "__main__":
    # Optimising the graphs would take longer than these few steps.
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    tf.config.experimental.enable_tensor_float_32_execution(False)
    settings, *names = sys.argv[1:]
    print(json.dumps({name: run_case(name, json.loads(settings)) for name in names}))
