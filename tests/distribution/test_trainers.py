"""The recipes in `trainers/`."""

import json
import re

import keras
import kubernetes_validate
import pandas as pd
import pytest
import tensorflow as tf
import yaml

import keras_mvn.models  # noqa: F401  (Registers the classes.)
from keras_mvn.cluster import is_chief
from tests.distribution.runs import NO_GPU, ROOT, TICKETS, run_alone, run_workers

TRAINERS = ROOT / "trainers"
ARGUMENTS = [TICKETS, "model.keras", "--epochs=4"]
ON_TWO_CPUS = """
import runpy, sys, tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
del sys.argv[0]
runpy.run_path(sys.argv[0])
"""


def assert_learned(run, folder):
    assert run.status == 0, run.messages
    assert "val_accuracy" in run.output
    tickets = pd.read_csv(TICKETS)
    probabilities = keras.saving.load_model(folder / "model.keras")(tf.constant(tickets.text.tolist())).numpy()
    assert (probabilities.argmax(axis=1) == pd.factorize(tickets.label, sort=True)[0]).mean() > 0.6


@pytest.mark.slow
def test_plain_fit(tmp_path):
    assert_learned(run_alone([TRAINERS / "keras_fit.py", *ARGUMENTS], tmp_path), tmp_path)


@pytest.mark.slow
def test_several_devices(tmp_path):
    script = ["-c", ON_TWO_CPUS, TRAINERS / "multi_gpu.py", *ARGUMENTS]
    run = run_alone(script, tmp_path, PYTHONPATH=f"{ROOT}:{TRAINERS}", **NO_GPU)
    assert_learned(run, tmp_path)
    assert "Replicas: 2" in run.output


@pytest.mark.slow
def test_several_workers(tmp_path_factory):
    folders = [tmp_path_factory.mktemp("worker") for _ in range(2)]
    chief, other = run_workers([TRAINERS / "multi_worker.py", *ARGUMENTS], folders)
    assert_learned(chief, folders[0])
    assert other.status == 0 and "Replicas: 2" in other.output and not list(folders[1].iterdir())
    chiefs_losses, others_losses = (re.findall(r"val_loss: (\S+)", run.output) for run in (chief, other))
    assert chiefs_losses and chiefs_losses == others_losses


@pytest.fixture
def kubernetes_objects():
    return list(yaml.safe_load_all((TRAINERS / "kubernetes.yaml").read_text()))


def test_the_job_fits_its_schemas(kubernetes_objects):
    assert [item["kind"] for item in kubernetes_objects] == ["Job", "Service"]
    for item in kubernetes_objects:
        kubernetes_validate.validate(item, kubernetes_validate.latest_version(), strict=True)


def test_the_jobs_pods_find_each_other_and_have_one_chief(kubernetes_objects, monkeypatch):
    job, service = kubernetes_objects
    pod, count = job["spec"]["template"], job["spec"]["completions"]
    (container,) = pod["spec"]["containers"]
    assert (ROOT / container["command"][1]).is_file() and job["spec"]["parallelism"] == count
    assert service["spec"]["selector"] == pod["metadata"]["labels"]
    assert service["metadata"]["name"] == pod["spec"]["subdomain"]

    index_variable, config_variable = container["env"]
    domain = f"{pod['spec']['subdomain']}:{container['ports'][0]['containerPort']}"
    addresses = [f"{job['metadata']['name']}-{index}.{domain}" for index in range(count)]
    for index in range(count):
        config = config_variable["value"].replace(f"$({index_variable['name']})", str(index))
        monkeypatch.setenv(config_variable["name"], config)
        assert json.loads(config)["cluster"] == {"worker": addresses}
        assert is_chief("multi-worker") == (index == 0)
