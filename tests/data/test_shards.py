import pandas as pd
import pytest

from keras_mvn.data import ReadOptions, predict_table, read_examples
from keras_mvn.errors import InputError


def lengths(texts):
    return {"prediction": [len(text) for text in texts]}


def test_shards_are_read_in_order_and_line_up_by_name(saved, pairs, tmp_path):
    saved('{"label": "z", "text": "third"}\n', "part-3.jsonl")
    saved("Label;Text\ny;second\n", "part-2.csv.gz")
    saved("text,label\nfirst,x\n", "part-1.csv")
    saved("text,label\n", "part-0.csv")
    examples = read_examples(tmp_path / "part-*")
    assert pairs(examples) == pairs(examples) == [("first", "x"), ("second", "y"), ("third", "z")]


def test_the_first_shard_shows_the_header_of_a_short_one(saved, pairs, tmp_path):
    saved("Inhalt,Note\n" + "".join(f"this is text number {n} of many,{n % 2}\n" for n in range(6)), "a.csv")
    saved("Inhalt,Note\nshort,good\n", "b.csv")
    assert pairs(tmp_path / "?.csv")[6:] == [("short", "good")]


def test_shards_without_headers_in_nested_folders(saved, pairs, tmp_path):
    saved("one,x\n", "2023/a.csv")
    saved("two,y\n", "2024/01/a.csv")
    options = ReadOptions(text_columns=("1",), header=False)
    assert pairs(tmp_path / "**", options) == [("one", "x"), ("two", "y")]
    with pytest.raises(InputError, match="matches the folder"):
        read_examples(tmp_path / "*")


@pytest.mark.parametrize("content", ["text,topic\nb,y\n", "text,label,id\nb,y,1\n", "text,label\nb,y\nc,y,z\n", ""])
def test_the_error_names_the_shard(content, saved, tmp_path):
    saved("text,label\na,x\n", "1.csv")
    saved(content, "2.csv")
    with pytest.raises(InputError, match="2.csv (has|is empty)"):
        read_examples(tmp_path / "*.csv")


def test_a_skipped_row_is_named_with_its_shard(saved, tmp_path, caplog):
    saved("text,label\na,x\n", "1.csv")
    second = saved("text,label\nb,y\nc,\n", "2.csv")
    assert len(read_examples(tmp_path / "*.csv")) == 2
    assert f"row 3 of {second} (no label)" in caplog.text


def test_a_literal_name_wins_and_no_match_is_an_error(saved, pairs, tmp_path):
    saved("text,label\nmatched,x\n", "data1.csv")
    assert pairs(saved("text,label\nliteral,x\n", "data[1].csv")) == [("literal", "x")]
    with pytest.raises(InputError, match="No file matches"):
        read_examples(tmp_path / "*.tsv")


def test_an_output_never_replaces_a_shard(saved, tmp_path):
    saved("text\na\n", "1.csv")
    second = saved("text\nb\n", "2.csv")
    with pytest.raises(InputError, match="also an input"):
        predict_table(tmp_path / "*.csv", second, None, lengths)
    assert second.read_text() == "text\nb\n"


def test_types_survive_where_the_shards_agree(tmp_path):
    pd.DataFrame({"text": ["a"], "n": [1], "id": [1]}).to_parquet(tmp_path / "1.parquet")
    pd.DataFrame({"id": ["b2"], "n": [2], "text": ["bb"]}).to_parquet(tmp_path / "2.parquet")
    predict_table(tmp_path / "?.parquet", tmp_path / "out.parquet", None, lengths)
    written = pd.read_parquet(tmp_path / "out.parquet").to_dict("list")
    assert written == {"text": ["a", "bb"], "n": [1, 2], "id": ["1", "b2"], "prediction": [1, 2]}


def test_several_sources_are_joined_by_column_name(saved, pairs, tmp_path):
    first = saved("text,label\nfirst,x\n")
    sheet = saved("Label;suggested;Text\ny;x;second\n;x;left blank\n", "next.csv")
    examples = read_examples([first, sheet, pd.DataFrame({"label": ["x"], "text": ["third"]})])
    assert pairs(examples) == [("first", "x"), ("second", "y"), ("third", "x")]
    assert (examples.cells("suggested"), examples.cells("absent")) == (["", "x", ""], ["", "", ""])
    assert examples.sources == [first, sheet]
    with pytest.raises(InputError, match="other.csv has no column 'label'"):
        read_examples([first, saved("text,category\nlost,x\n", "other.csv")])


SHEET = (
    "message,category,old_label,label,suggested,picked_as\n"
    "it broke,stale,a long stale note on this row,x,a suggestion of many words indeed,uncertain\n"
    "it is late,stale,another long stale note here,y,another suggestion of many words,random\n"
    "left blank,stale,yet one more long stale note,,a third suggestion of many words,random\n"
)


def test_a_sheet_is_read_by_its_own_label_and_only_its_random_rows_validate(saved, pairs):
    sheet, earlier = saved(SHEET, "next.csv"), saved("text,category\nfirst,x\n")
    labelled = [("it broke", "x"), ("it is late", "y")]
    assert pairs(sheet) == labelled
    assert (read_examples(sheet).may_validate.tolist(), read_examples(earlier).may_validate) == ([False, True], None)
    for options in (None, ReadOptions(text_columns=("text",), label_column="category")):
        examples = read_examples([sheet, earlier, sheet], options)
        assert pairs(examples) == [("first", "x"), *labelled, *labelled]
        assert examples.may_validate.tolist() == [True, False, True, False, True]
    assert examples.row_names([2, 0]) == [f"3 of {sheet}", f"2 of {earlier}"]
