import csv
import gzip
import importlib.metadata
import io
import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from keras_mvn import TextClassifier
from keras_mvn.cli import app
from keras_mvn.cli.printing import print_table
from tests.conftest import EXAMPLES, QUICK

TICKETS = EXAMPLES / "tickets.csv"
# Runs the command, and fails if it loaded TensorFlow.
WITHOUT_TENSORFLOW = "import sys; sys.modules['tensorflow'] = None; from keras_mvn.cli import main; main()"


def run(*arguments, program=("-m", "keras_mvn"), **options):
    return subprocess.run([sys.executable, *program, *map(str, arguments)], capture_output=True, check=False, **options)


def invoke(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def rows_of(output):
    return list(csv.DictReader(io.StringIO(output, newline="")))


def test_train_then_predict_in_new_processes_through_pipes(tmp_path, monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL")
    (tmp_path / "small.toml").write_text("\n".join(f"{name} = {json.dumps(value)}" for name, value in QUICK.items()))
    labels = {"prize": "NA", "lunch": "None", "parcel": "null", "spy": "007"}
    lines = [f"{word} {row}\t{label}" for word, label in labels.items() for row in range(5)]
    data = gzip.compress("\n".join(["text\tlabel", *lines, "\tNA", "no label\t"]).encode())
    options = "--config", tmp_path / "small.toml", "--set", "links=previous", "--set", "views=3", "--seed", 5
    training = run("train", "-", "-o", tmp_path / "m.keras", *options, input=data)
    assert training.returncode == 0, training.stderr
    assert b"Skipped 2 unusable rows" in training.stderr
    assert b"22 (no text), 23 (no label)" in training.stderr
    settings = TextClassifier.load(tmp_path / "m.keras")
    assert (settings.links, settings.views, settings.seed, settings.view_dim) == ("previous", 3, 5, 8)

    prediction = run("predict", tmp_path / "m.keras", "-", input="\n".join(["text", *labels]).encode())
    assert [row["prediction"] for row in rows_of(prediction.stdout.decode())] == list(labels.values())
    assert prediction.stderr.decode().splitlines() == ["standard input: text from column 'text'."]


def test_predict_keeps_every_row_and_cell(model_file, trained, tmp_path):
    texts = ["late\nrefund", "   ", "a\rb", "c\u2028d", ""]
    ids = ["007", "12345678901234567890123", "1.50", "NA", "5"]
    with (tmp_path / "in.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "text", "prediction"), *zip(ids, texts, "vwxyz", strict=True)])
    invoke("predict", model_file, tmp_path / "in.csv", "-o", tmp_path / "out.jsonl")
    rows = [json.loads(line) for line in (tmp_path / "out.jsonl").read_bytes().splitlines()]
    cells = [tuple(row.values()) for row in rows]
    assert [row[:3] for row in cells] == list(zip(ids, texts, "vwxyz", strict=True))
    assert [row[3] for row in cells] == [trained.predict([text])[0] if text.strip() else None for text in texts]


def test_top_k_lists_the_runners_up(model_file, trained):
    row = rows_of(invoke("predict", model_file, EXAMPLES / "new_tickets.csv", "--top-k", 2))[0]
    ranked = sorted(zip(trained.predict_proba([row["text"]])[0], trained.classes_, strict=True), reverse=True)
    assert (row["prediction"], row["prediction_2"]) == (ranked[0][1], ranked[1][1])
    assert float(row["confidence_2"]) == pytest.approx(ranked[1][0], abs=1e-5)


def test_evaluate(model_file, trained, tickets):
    scores = json.loads(invoke("evaluate", model_file, TICKETS, "--json"))
    assert (scores["rows"], scores["accuracy"]) == (360, trained.score(tickets.text, tickets.label))
    assert f"macro F1 {scores['macro_f1']:.1%}" in invoke("evaluate", model_file, TICKETS)


def test_version():
    assert invoke("--version") == f"keras-mvn {importlib.metadata.version('keras-mvn')}\n"


def test_a_narrow_table_cuts_no_label_inside_a_word(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "30")
    label = "balance_not_updated_after_cheque_or_cash_deposit"
    print_table(["label"], ["rows", "precision"], [(label, 40, "100.0%"), ("two words", 1, "5.0%")])
    assert capsys.readouterr().out.split()[3:] == [label, "40", "100.0%", "two", "words", "1", "5.0%"]


def test_help_needs_no_tensorflow():
    result = run("train", "--help", program=("-c", WITHOUT_TENSORFLOW), text=True)
    assert (result.returncode, "--vectors" in result.stdout) == (0, True)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train missing.csv -o m.keras", "missing.csv"),
        ("train one.csv -o m.keras", "at least two classes"),
        ("train two.csv -o m.keras --text-column body", "body"),
        ("train two.csv -o nowhere/m.keras", "does not exist"),
        ("train two.csv -o m.h5", "must end in .keras"),
        ("train two.csv -o m.keras --set views=many", "`views` cannot be"),
        ("train two.csv -o m.keras --config missing.toml", "missing.toml"),
        ("predict two.csv two.csv", "is damaged, or is not a model"),
        ("predict MODEL two.csv -o two.csv", "also an input"),
        ("evaluate missing.keras two.csv", "Cannot read the model"),
    ],
)
def test_a_mistake_is_one_message_before_any_slow_work(command, message, model_file, tmp_path):
    (tmp_path / "one.csv").write_text("text,label\nlate parcel,a\nwrong bill,a\n")
    (tmp_path / "two.csv").write_text("text,label\nlate parcel,a\nwrong bill,b\n")
    arguments = [model_file if word == "MODEL" else word for word in command.split()]
    result = run(*arguments, program=("-c", WITHOUT_TENSORFLOW), cwd=tmp_path, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.splitlines()[-1].startswith("Error: ")
    assert message in result.stderr.splitlines()[-1]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["one.csv", "two.csv"]
