"""Several replicas in one process: on the CPU always, and on GPUs where there are two."""

import json

import numpy as np
import pytest
import tensorflow as tf

from tests.distribution.replica_runs import EXACT, OTHERS, SHARDS
from tests.distribution.runs import NO_GPU, ROOT, run_together

pytestmark = pytest.mark.slow

CASES_BY_PROCESS = [("amb", "cnn"), ("mvn", "amvn", "overflow"), ("mb", "han")]
SHARED_GPUS = {"TF_FORCE_GPU_ALLOW_GROWTH": "true"}

two_gpus = pytest.mark.skipif(len(tf.config.list_physical_devices("GPU")) < 2, reason="Needs two GPUs.")


@pytest.fixture(scope="module", params=["CPU", pytest.param("GPU", marks=two_gpus)])
def results(request):
    settings, environment = ({"cpu_replicas": 2}, NO_GPU) if request.param == "CPU" else ({"min_gpus": 2}, SHARED_GPUS)
    command = ["-m", "tests.distribution.replica_runs", json.dumps(settings)]
    runs = run_together(*(([*command, *names], ROOT, environment) for names in CASES_BY_PROCESS))
    assert not any(run.status for run in runs), [run.messages for run in runs]
    return {name: result for run in runs for name, result in json.loads(run.output).items()}


@pytest.mark.parametrize("name", EXACT)
def test_replicas_equal_one_device(results, name):
    one, several = results[name]["one"], results[name]["several"]
    assert one["replicas"] == 1 and several["rows"] % SHARDS["batch_size"] == 1
    np.testing.assert_allclose(several["copies"][0], one["copies"][0], rtol=0, atol=1e-5)
    assert len(one["history"]) == 2
    assert several["history"] == [pytest.approx(logs, abs=1e-5) for logs in one["history"]]


@pytest.mark.parametrize("name", [*EXACT, *OTHERS])
def test_replicas_learn_in_step(results, name):
    run = results[name]["several"]
    assert len(run["copies"]) == run["replicas"] > 1 and run["moved"] > 0.01
    assert not np.ptp(run["copies"], axis=0).any()


def test_an_overflow_on_one_replica_skips_the_step_on_all(results):
    sound, overflowing = results["overflow"]
    assert min(sound["moved"]) > 0 and max(overflowing["moved"]) == 0
    assert overflowing["scale"] == sound["scale"] / 2
