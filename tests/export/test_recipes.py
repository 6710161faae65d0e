import os
import shlex
import shutil
import socket
import subprocess
import sys
import tomllib

import kubernetes_validate
import pytest
import yaml
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format, wrappers_pb2

from keras_mvn.export.server import SERVER_FLAGS, SERVER_IMAGE, paste_commands
from tests.export.recipes import ROOT, SERVING, image_flags


@pytest.mark.parametrize(
    "command",
    [
        "docker-compose --file serving/compose.yaml --profile monitoring config --quiet",
        "actionlint .github/workflows/serving.yml",
        "hadolint serving/Dockerfile serving/slim/Dockerfile",
        "promtool check config serving/prometheus.yml",
    ],
)
def test_a_files_own_linter_accepts_it(command, tmp_path):
    tool, *arguments = command.split()
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not on PATH.")
    environment = {**os.environ, "MODEL_DIR": str(tmp_path)}
    result = subprocess.run([tool, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_kubernetes_objects_fit_their_schemas_and_the_image():
    objects = list(yaml.safe_load_all((SERVING / "kubernetes.yaml").read_text()))
    for item in objects:
        kubernetes_validate.validate(item, kubernetes_validate.latest_version(), strict=True)
    assert set(objects[0]["spec"]["template"]["spec"]["containers"][0]["args"]) >= set(image_flags())


def test_the_image_is_the_one_that_export_prints_and_ports_stay_on_loopback():
    assert f"\nFROM {SERVER_IMAGE}\n" in (SERVING / "Dockerfile").read_text()
    assert set(SERVER_FLAGS) <= set(image_flags())
    services = yaml.safe_load((SERVING / "compose.yaml").read_text())["services"].values()
    assert {port.split(":")[0] for service in services for port in service["ports"]} == {"127.0.0.1"}


def test_an_init_process_passes_signals_to_the_server(tmp_path):
    arguments = shlex.split(paste_commands(tmp_path)[0])
    assert "--init" in arguments[: arguments.index(SERVER_IMAGE)]
    assert yaml.safe_load((SERVING / "compose.yaml").read_text())["services"]["classifier"]["init"] is True


def requirements_in(path):
    return [line for line in path.read_text().splitlines() if not line.startswith("#")]


def test_the_slim_image_keeps_the_packages_own_version_bounds():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert set(requirements_in(SERVING / "slim/requirements.txt")) < set(declared)


def test_ci_tests_exports_under_the_images_tensorflow_release():
    assert f"tensorflow=={SERVER_IMAGE.partition(':')[2]}" in requirements_in(ROOT / ".ci/server-release.txt")


def parse_server_config(file_name, message_name):
    """tensorflow-serving-api leaves these messages out, so the fields in use are declared here."""
    kinds = descriptor_pb2.FieldDescriptorProto
    limits = ("max_batch_size", "batch_timeout_micros", "max_enqueued_batches", "num_batch_threads")
    messages = {
        "BatchingParameters": {name: {"type_name": ".google.protobuf.Int64Value"} for name in limits},
        "PrometheusConfig": {"enable": {"type": kinds.TYPE_BOOL}, "path": {"type": kinds.TYPE_STRING}},
        "MonitoringConfig": {"prometheus_config": {"type_name": ".PrometheusConfig"}},
    }
    file = descriptor_pb2.FileDescriptorProto(name="server.proto", dependency=[wrappers_pb2.DESCRIPTOR.name])
    for message, fields in messages.items():
        numbered = enumerate(fields.items(), start=1)
        file.message_type.add(name=message, field=[{"name": name, "number": n, **kind} for n, (name, kind) in numbered])
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(wrappers_pb2.DESCRIPTOR.serialized_pb)
    pool.Add(file)
    message = message_factory.GetMessageClass(pool.FindMessageTypeByName(message_name))()
    return text_format.Parse((SERVING / file_name).read_text(), message)


def test_server_settings_parse():
    assert parse_server_config("batching.config", "BatchingParameters").max_batch_size.value > 1
    prometheus = parse_server_config("monitoring.config", "MonitoringConfig").prometheus_config
    (job,) = yaml.safe_load((SERVING / "prometheus.yml").read_text())["scrape_configs"]
    assert prometheus.enable and prometheus.path == job["metrics_path"]


@pytest.mark.parametrize("client", ["rest_client.py", "grpc_client.py"])
def test_a_client_reports_an_absent_server(client):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        server = f"127.0.0.1:{unanswered.getsockname()[1]}"
        command = [sys.executable, SERVING / "clients" / client, "--server", server, "a text"]
        result = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "no_proxy": "127.0.0.1"})
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith(f"Error from {server}")
