import datetime
import gc
import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from keras_mvn.data import ReadOptions, check_prediction_input, open_table, predict_table
from keras_mvn.data.table import as_strings
from keras_mvn.data.writers import write_table, writer_for
from keras_mvn.errors import InputError

IDS = ["007", "12345678901234567890", "-5", "NA", "1e5"]
TEXTS = ["late\nrefund", "   ", "a\rb", "a\u2028b", 'say "hi", twice']


def by_length(texts):
    return {"prediction": np.array([len(text) for text in texts]), "confidence": np.full(len(texts), 0.9, np.float32)}


def columns(path):
    table = open_table(path)
    return dict(zip(table.header, map(as_strings, next(table.blocks()).columns), strict=True))


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "jsonl", "jsonl.gz", "xlsx", "parquet"])
def test_every_row_comes_out_in_order_as_typed(suffix, saved, tmp_path):
    source = saved(pd.DataFrame({"id": IDS, "text": TEXTS}).to_csv(index=False, lineterminator="\r\n"))
    assert predict_table(source, tmp_path / f"out.{suffix}", None, by_length) == 5
    assert list(columns(tmp_path / f"out.{suffix}").items()) == [
        ("id", IDS),
        ("text", TEXTS),
        ("prediction", ["11", "", "3", "3", "15"]),
        ("confidence", ["0.9", "", "0.9", "0.9", "0.9"]),
    ]


def test_standard_input_is_checked_first_and_read_later(piped, capsys):
    piped(b"one text\n\nand more, too\n")
    predict_table(check_prediction_input("-", None), None, None, by_length)
    assert capsys.readouterr().out == 'text,prediction,confidence\none text,8,0.9\n,,\n"and more, too",13,0.9\n'


def test_an_existing_prediction_column_is_kept(saved, capsys, caplog):
    predict_table(saved("text,Prediction\nabc,old\n"), None, None, by_length)
    assert capsys.readouterr().out == "text,Prediction,new_prediction,new_confidence\nabc,old,3,0.9\n"
    assert "'new_prediction'" in caplog.text


def test_renamed_columns_keep_their_ranks(saved, capsys):
    answers = {"prediction": ["a"], "prediction_2": ["b"]}
    predict_table(saved("text,prediction,new_prediction\nabc,x,y\n"), None, None, lambda texts: answers)
    assert capsys.readouterr().out.endswith(",new_new_prediction,new_new_prediction_2\nabc,x,y,a,b\n")


def test_none_and_nan_are_empty_cells(saved, capsys):
    answers = {"prediction": [None, "b"], "confidence": np.array([np.nan, 0.5])}
    predict_table(saved("text\nx\ny\n"), None, None, lambda texts: answers)
    assert capsys.readouterr().out == "text,prediction,confidence\nx,,\ny,b,0.5\n"


def test_a_header_alone(saved, capsys):
    assert predict_table(saved("id,text\n"), None, None, by_length) == 0
    assert capsys.readouterr().out == "id,text,prediction,confidence\n"


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl", "parquet"])
def test_formulas_stay_text(suffix, saved, tmp_path):
    predict_table(saved("text\n=1+1\n@SUM(A1)\n-2+3\n-5\n+49123\n"), tmp_path / f"out.{suffix}", None, by_length)
    mark = "'" if suffix == "csv" else ""
    assert columns(tmp_path / f"out.{suffix}")["text"] == [
        f"{mark}=1+1",
        f"{mark}@SUM(A1)",
        f"{mark}-2+3",
        "-5",
        "+49123",
    ]


def test_json_values_and_late_keys_survive(saved, tmp_path):
    last = '{"text": "z", "id": 12345678901234567890123, "price": 1.10, "tags": {"a": [1, true]}'
    source = saved('{"text": "x", "id": 1}\n' * 30_000 + last + "}\n", "in.jsonl")
    predict_table(source, tmp_path / "out.jsonl", None, by_length)
    lines = (tmp_path / "out.jsonl").read_text().splitlines()
    assert (len(lines), json.loads(lines[0])["id"]) == (30_001, 1)
    assert lines[-1] == last + ', "prediction": 1, "confidence": 0.9}'
    predict_table(source, tmp_path / "out.parquet", None, by_length)
    assert parquet.read_table(tmp_path / "out.parquet")["id"][-1].as_py() == "12345678901234567890123"


def test_parquet_types_survive(tmp_path):
    table = pa.table(
        {
            "text": pa.array(["a", None]).dictionary_encode(),
            "id": [2**62 + 1, None],
            "day": [datetime.date(2024, 1, 2), None],
            "seen": pa.array([1_700_000_000_000_000_001, None], pa.timestamp("ns", "UTC")),
            "tags": [["x"], []],
        }
    )
    parquet.write_table(table, tmp_path / "in.parquet")
    for suffix in ("parquet", "xlsx"):
        predict_table(tmp_path / "in.parquet", tmp_path / f"out.{suffix}", None, by_length)
    assert parquet.read_table(tmp_path / "out.parquet").select(table.column_names) == table
    excel = columns(tmp_path / "out.xlsx")
    assert (excel["id"][0], excel["day"][0]) == (str(2**62 + 1), "2024-01-02")


def test_remembered_columns_are_joined(saved, capsys):
    source = saved("Betreff;Inhalt\nab;cde\n")
    predict_table(source, None, None, by_length, remembered_text_columns=("betreff", "inhalt"))
    assert capsys.readouterr().out == "Betreff,Inhalt,prediction,confidence\nab,cde,6,0.9\n"


def test_refusals_come_before_the_model(saved, tmp_path):
    source = saved("id,text\n1,a\n")
    for output, options, message in [
        (source, None, "also an input"),
        (tmp_path / "out.pdf", None, "end its name in"),
        (None, ReadOptions(text_columns=("body",)), "--text-column"),
    ]:
        with pytest.raises(InputError, match=message):
            check_prediction_input(source, output, options)


@pytest.mark.parametrize("suffix", ["csv.gz", "xlsx", "parquet"])
def test_a_late_failure_leaves_no_output(suffix, saved, tmp_path):
    source = saved("id,text\n" + "1,a\n" * 9000 + "1,a,b\n")
    with pytest.raises(InputError, match="Row 9002"):
        predict_table(source, tmp_path / f"out.{suffix}", None, by_length)
    assert list(tmp_path.iterdir()) == [source]


def test_excel_does_not_cut_a_long_text(saved, tmp_path):
    with pytest.raises(InputError, match="Row 2 .* too long for Excel"):
        predict_table(saved("text\n" + "a" * 40_000), tmp_path / "out.xlsx", None, by_length)


def test_no_formula_starts_inside_a_text_where_excel_splits_at_semicolons(saved, tmp_path):
    texts = ["fine;=1+1", 'a;"=1"', "two\n@SUM(A1)", "x;- 1+cmd|a", "fine ;-)", "list:\n- milk; eggs"]
    predict_table(saved(json.dumps(texts), "in.json"), tmp_path / "out.csv", None, by_length)
    marked = ["fine;'=1+1", 'a;\'"=1"', "two\n'@SUM(A1)", "x;'- 1+cmd|a"]
    assert columns(tmp_path / "out.csv")["text"] == [*marked, *texts[4:]]


def test_json_lines_are_valid_with_nested_nan(saved, tmp_path):
    source = saved('{"text": "a", "more": {"scores": [NaN, 1.5, Infinity]}}', "in.jsonl")
    predict_table(source, tmp_path / "out.jsonl", None, by_length)
    assert json.loads((tmp_path / "out.jsonl").read_text())["more"] == {"scores": [None, 1.5, None]}


def test_excel_drops_no_column(saved, tmp_path):
    source = saved("text" + "".join(f",c{n}" for n in range(16_383)) + "\na" + ",1" * 16_383)
    with pytest.raises(InputError, match="at most 16,384 columns"):
        predict_table(source, tmp_path / "out.xlsx", None, by_length)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no device that is always full")
@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_excel_on_a_full_disk_leaves_nothing_to_fail_later(saved):
    with pytest.raises(OSError, match="No space"):
        writer_for(Path("out.xlsx"))(open_table(saved("text\na\n")), Path("/dev/full"))
    gc.collect()


def test_excels_drop_down_lists_do_not_hinder_reading(saved, tmp_path):
    table = replace(open_table(saved("text,label\na,\n")), choices={"label": ["x" * 200, "y" * 200]})
    write_table(table, tmp_path / "out.xlsx")
    assert b"<formula1>Sheet2!$A$1:$A$2<" in zipfile.ZipFile(tmp_path / "out.xlsx").read("xl/worksheets/sheet1.xml")
    assert columns(tmp_path / "out.xlsx") == {"text": ["a"], "label": [""]}
