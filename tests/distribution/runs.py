"""Small training runs, in this process or in children that never outlive a test."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.conftest import EXAMPLES, QUICK

ROOT = Path(__file__).parents[2]
TICKETS = EXAMPLES / "tickets.csv"
LONGEST_WAIT = 900
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
NO_DROPOUT = dict.fromkeys(("dropout", "embedding_dropout", "token_dropout"), 0.0)
TINY = {**QUICK, "ngrams": False, "class_dim": 4}


class Ended(NamedTuple):
    status: int
    output: str
    messages: str


def run_together(*children):
    """Runs Python for each `(arguments, folder, environment)` at once."""
    with ExitStack() as stack:
        started = []
        for arguments, folder, environment in children:
            files = [stack.enter_context(tempfile.TemporaryFile("w+")) for _ in range(2)]
            variables = {**os.environ, "PYTHONPATH": str(ROOT), **environment}
            command = [sys.executable, *map(str, arguments)]
            process = subprocess.Popen(command, cwd=folder, env=variables, stdout=files[0], stderr=files[1])
            stack.enter_context(process)
            stack.callback(process.kill)
            started.append((process, files))
        return [Ended(process.wait(LONGEST_WAIT), *map(_content, files)) for process, files in started]


def _content(file):
    file.seek(0)
    return file.read()


def run_alone(arguments, folder, **environment):
    return run_together((arguments, folder, environment))[0]


def worker_environments(count=2):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in sockets]}
    configs = ({"cluster": cluster, "task": {"type": "worker", "index": index}} for index in range(count))
    return [{"TF_CONFIG": json.dumps(config), "no_proxy": "127.0.0.1", **NO_GPU} for config in configs]


def run_workers(arguments, folders):
    """One worker in each folder. They share no file."""
    environments = worker_environments(len(folders))
    return run_together(*((arguments, *place) for place in zip(folders, environments, strict=True)))


def train_command(settings):
    assignments = (f"--set={name}={json.dumps(value)}" for name, value in settings.items())
    return ["train", str(TICKETS), "-o", "model.keras", *assignments]


def make_job(rows=None, **settings):
    """A job on the first `rows` example tickets."""
    import pandas as pd

    from keras_mvn.config import make_settings
    from keras_mvn.data import MemoryExamples
    from keras_mvn.workflows.fitting import fresh_job

    tickets = pd.read_csv(TICKETS)[:rows]
    return fresh_job(MemoryExamples(tickets.text, tickets.label), None, make_settings(TINY | settings))


def make_branch(**settings):
    """That job's network, not yet trained."""
    from keras_mvn.training.branches.network import NetworkBranch
    from keras_mvn.training.loop.checkpoints import Checkpoints

    job = make_job(**settings)
    return NetworkBranch(job, Checkpoints(job))


def flat(arrays):
    return np.concatenate([np.ravel(array) for array in arrays])
