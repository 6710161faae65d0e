"""This process's place among the workers that `TF_CONFIG` describes. Reading it does not load TensorFlow."""

import json
import os
import re

from keras_mvn.errors import InputError

ROLES = ("chief", "worker")
ADDRESS = re.compile(r"\S+:\d+")


def _place() -> tuple[int, int] | None:
    """This worker's rank, the chief's being 0, and the number of workers."""
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        if not config.get("cluster"):
            return None
        cluster, task = config["cluster"], config["task"]
        workers = [(role, index) for role in ROLES for index in range(len(cluster.get(role, ())))]
        addresses = {cluster[role][index] for role, index in workers}
        if len(addresses) < len(workers) or not all(map(ADDRESS.fullmatch, addresses)):
            raise ValueError
        return workers.index((task["type"], int(task["index"]))), len(workers)
    except ValueError, KeyError, TypeError, AttributeError:
        example = '{"cluster": {"worker": ["host0:2222", "host1:2222"]}, "task": {"type": "worker", "index": 0}}'
        raise InputError(f"TF_CONFIG must list each worker's address and name one worker, as in {example}.") from None


def has_workers(strategy: str) -> bool:
    """Whether this `strategy` setting trains on several processes."""
    if strategy == "multi-worker" and _place() is None:
        raise InputError("The multi-worker strategy needs the TF_CONFIG environment variable on every worker.")
    return strategy in ("auto", "multi-worker") and (_place() or (0, 1))[1] > 1


def is_chief(strategy: str) -> bool:
    """Whether this process is the one that writes files."""
    return not has_workers(strategy) or (_place() or (0, 1))[0] == 0
