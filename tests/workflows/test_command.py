import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest

from keras_mvn import storage
from tests.conftest import EXAMPLES, QUICK
from tests.test_cli import WITHOUT_TENSORFLOW, run

TICKETS = EXAMPLES / "tickets.csv"
LAUNCHER = Path(__file__).parents[2] / "tuning" / "launch.py"
SETTINGS = [word for name, value in QUICK.items() for word in ("--set", f"{name}={json.dumps(value)}")]
TWO_WORKERS = json.dumps(
    {"cluster": {"worker": ["127.0.0.1:1", "127.0.0.1:2"]}, "task": {"type": "worker", "index": 0}}
)


@pytest.mark.parametrize(
    ("options", "variables", "message"),
    [
        (["--minutes", 0], {}, "`minutes` must be"),
        (["--space", "space.toml"], {}, "`tokens` cannot be searched"),
        (["-o", "space.toml/search"], {}, "space.toml is a file"),
        ([], {"TF_CONFIG": TWO_WORKERS}, "does not use TF_CONFIG"),
        ([], {"KERASTUNER_ORACLE_IP": "127.0.0.1"}, "needs all of"),
    ],
)
def test_mistakes_are_found_before_tensorflow_loads(tmp_path, options, variables, message):
    (tmp_path / "space.toml").write_text('tokens = ["words", "pieces"]')
    process = {"program": ("-c", WITHOUT_TENSORFLOW), "cwd": tmp_path, "env": os.environ | variables, "timeout": 120}
    result = run("tune", TICKETS, "-o", "search", *options, text=True, **process)
    assert result.returncode == 1
    assert message in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr
    assert not (tmp_path / "search").exists()


@pytest.mark.slow
def test_trials_run_on_two_replicas_against_given_validation(tmp_path):
    options = "--model", "cnn", "--cpu-replicas", 2, "--validation", EXAMPLES / "tickets_test.csv", "--trials", 2
    result = run("tune", TICKETS, "-o", tmp_path, *options, *SETTINGS, "--epochs", 1, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    assert "CPU:0, CPU:1" in result.stderr
    assert result.stdout.startswith("The best of 2 trials")
    assert pd.read_csv(tmp_path / "trials.csv").val_loss.count() == 2
    assert storage.read_description(tmp_path / "best.keras").report.validation_rows == 72


@pytest.mark.slow
def test_a_chief_and_two_workers_share_a_search(tmp_path):
    arguments = "--workers", "2", TICKETS, "-o", tmp_path, "--trials", "7", "--algorithm", "hyperband", *SETTINGS
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, LAUNCHER, *arguments], start_new_session=True, **pipes) as launcher:
        try:
            _, errors = launcher.communicate(timeout=400)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(launcher.pid, signal.SIGKILL)
    assert launcher.returncode == 0, errors
    table = pd.read_csv(tmp_path / "trials.csv")
    assert sorted(table.dropna(subset="val_loss").trial) == list(range(7))
    assert set(table.worker) == {"chief", "worker0", "worker1"}
    assert storage.read_description(tmp_path / "best.keras").settings["dropout"] == table.dropout[0]
    assert len(list(tmp_path.rglob("*.npz"))) == 1
