"""Runs the commands of docs/first-model.md, with a tiny encoder, and with the tickets' labels for the person's."""

import json
import re
import shlex
from pathlib import Path
from urllib.request import urlopen

import pandas as pd
import pytest

from keras_mvn import Server, TextClassifier
from tests.conftest import QUICK
from tests.encoders.tiny import write_encoder
from tests.test_cli import invoke

PAGE = Path(__file__).parents[2] / "docs" / "first-model.md"


@pytest.mark.filterwarnings("ignore:The default load_merged_cells")
def test_from_an_inbox_to_a_served_model(tickets, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tickets[["id", "text"]].to_csv("inbox.csv", index=False)
    Path("labels.txt").write_text("\n".join(tickets.label.unique()))
    settings = QUICK | {"frozen_encoder": write_encoder(tmp_path / "encoder", "bert"), "epochs": 1}
    Path("quick.toml").write_text("\n".join(f"{name} = {json.dumps(value)}" for name, value in settings.items()))
    *steps, serving = map(shlex.split, re.findall(r"(?m)^keras-mvn (.*)", PAGE.read_text()))

    labelled = []
    for command in steps:
        invoke(*command, *(["--config", "quick.toml"] if command[0] == "train" else []))
        if command[0] == "suggest":
            sheet = pd.read_excel(path := command[command.index("-o") + 1], engine="calamine")
            sheet.assign(label=sheet.id.map(tickets.set_index("id").label)).to_excel(path, index=False)
            labelled.append(sheet)

    rows = pd.concat(labelled)
    assert rows.id.nunique() == 200
    assert 0 < TextClassifier.load("inbox.keras").report_.validation_rows <= (rows.picked_as == "random").sum()
    with Server(serving[1], port=0) as server:
        answer = json.load(urlopen(f"{server.url}:predict", b'{"instances": ["You charged me twice."]}'))
    assert answer["predictions"][0]["label"] in set(tickets.label)
