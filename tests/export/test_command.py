import csv
import json
import shutil
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from keras_mvn.cli import app
from keras_mvn.export import paste_commands
from keras_mvn.export.labels import read_labels, write_labels


@pytest.mark.slow
def test_export_adds_a_version_and_prints_the_commands(model_file, exported, trained, tmp_path):
    write_labels(shutil.copytree(exported, tmp_path / "1"), ["other"])
    arguments = ["export", str(model_file), str(tmp_path), "--int8", "--allow-label-change"]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert all(line in result.stdout for line in (str(tmp_path / "2"), *paste_commands(tmp_path)))
    assert read_labels(tmp_path / "2") == trained.classes_.tolist()
    full, small = (next(tmp_path.glob(f"{version}/variables/*.data-*")).stat().st_size for version in (1, 2))
    assert small < full / 2


def test_changed_labels_are_refused_before_tensorflow_loads(model_file, tmp_path):
    (tmp_path / "1").mkdir()
    write_labels(tmp_path / "1", ["other"])
    script = "import sys; sys.modules['tensorflow'] = None; import keras_mvn.classifier, keras_mvn.cli as c; c.main()"
    result = subprocess.run([sys.executable, "-c", script, "export", model_file, tmp_path], capture_output=True)
    assert result.returncode == 1
    assert result.stderr.startswith(b"Error: The labels differ") and result.stderr.count(b"\n") == 1


def test_a_shell_reads_an_odd_path_as_text(tmp_path):
    directory = tmp_path.resolve() / 'it\'s, "a" $(echo b):c'
    show_arguments = 'docker() { printf "%s\\n" "$@"; }; curl() { docker "$@"; }; '
    serve, query = (
        subprocess.check_output(["sh", "-c", show_arguments + line], text=True).splitlines()
        for line in paste_commands(directory)
    )
    mount = next(csv.reader([serve[serve.index("--mount") + 1]]))
    assert mount == ["type=bind", f"source={directory}", "target=/models/it_s_a_echo_b_c", "readonly"]
    assert "MODEL_NAME=it_s_a_echo_b_c" in serve
    assert query[-1] == "http://127.0.0.1:8501/v1/models/it_s_a_echo_b_c:predict"
    assert list(json.loads(query[1])) == ["instances"]
