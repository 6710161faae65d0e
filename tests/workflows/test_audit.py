import numpy as np
import pandas as pd
import pytest

from keras_mvn import InputError, TextClassifier, audit
from keras_mvn.workflows import auditing
from tests.conftest import QUICK
from tests.test_cli import invoke

CUES = {"delivery": "parcel", "billing": "invoice", "bug": "crash"}
ROWS = [(f"the {cue} number {number} again", label) for number in range(25) for label, cue in CUES.items()]
SETTINGS = [word for name, value in QUICK.items() for word in ("--set", f"{name}={str(value).lower()}")]


@pytest.fixture(autouse=True)
def few_folds(monkeypatch):
    monkeypatch.setattr(auditing, "FOLDS", 2)


def test_the_command_names_rows_as_a_spreadsheet_does(tmp_path):
    extra = [
        ("=parcel " + "again " * 300, "delivery"),
        ("THE  invoice number 0 again", "bug"),
        ("a lone text", "other"),
    ]
    table = pd.DataFrame([("", "bug"), *ROWS, *extra], columns=["text", "label"]).assign(id="007")
    table.loc[10, "label"] = "billing"
    table.to_csv(tmp_path / "in.csv", index=False)
    table[[*[False] * 5, True, *[False] * 73]].to_csv(tmp_path / "test.csv", index=False)
    shown = invoke("audit", tmp_path / "in.csv", "--test", tmp_path / "test.csv", "-o", tmp_path / "out.csv", *SETTINGS)
    for line in ("conflicting labels: 1 (rows 4 = 79)", "(labels other (1))", "whole: 1 (rows 78)", "too: 1 (rows 7)"):
        assert line in shown
    suspects = pd.read_csv(tmp_path / "out.csv", dtype=str)
    assert list(suspects) == ["text", "label", "id", "suggested", "suspicion", "row"]
    worst = suspects[["row", "suggested", "id"]][:2].to_numpy().tolist()
    assert sorted(worst) == [["12", "delivery", "007"], ["79", "billing", "007"]]
    assert "80" not in suspects.row.tolist()  # No other row can speak for the lone class.
    with pytest.raises(InputError, match="also an input"):
        invoke("audit", tmp_path / "in.csv", "-o", tmp_path / "in.csv")


def test_copies_do_not_vouch_for_each_other(tmp_path):
    texts, labels = zip(*ROWS, *[("a parcel again", "bug")] * 3, strict=True)
    found = audit(texts, labels, classifier=TextClassifier(**QUICK))
    assert (found.duplicates, found.conflicts, found.shared_with_test) == ([[75, 76, 77]], [], None)
    assert {suspect.position for suspect in found.suspects[:3]} == {75, 76, 77}
    assert np.all(np.diff([suspect.suspicion for suspect in found.suspects]) <= 0)
    found.write_suspects(tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet").iloc[0, :3].tolist() == ["a parcel again", "bug", "delivery"]
