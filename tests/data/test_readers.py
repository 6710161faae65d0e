import csv
import gzip
import io
import json
import subprocess
import sys

import pandas as pd
import pytest
import xlsxwriter

from keras_mvn.data import ReadOptions, limits, open_table
from keras_mvn.errors import InputError

ROWS = [
    ("My card was charged twice, please refund", "billing"),
    ("The café's app crashes on start", "bug"),
    ('She said "never again"; then left', "billing"),
    ("late\nrefund", "billing"),
    ("Müller's screen stays black after the update", "bug"),
    ("A path like C:\\new breaks the import", "bug"),
]
FRAME = pd.DataFrame(ROWS, columns=["text", "label"])


def as_csv(rows=(("text", "label"), *ROWS), **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(rows)
    return file.getvalue()


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return path


def cells(path, **options):
    blocks = open_table(path, ReadOptions(**options)).blocks()
    return [row for block in blocks for row in zip(*block.columns, strict=True)]


SAME_ROWS = {
    "plain.csv": as_csv(),
    "packed.csv.gz": as_csv(),
    "gzip-by-content.csv": gzip.compress(as_csv().encode()),
    "semicolons.csv": as_csv(delimiter=";"),
    "tabs.tsv": as_csv(delimiter="\t"),
    "pipes.txt": as_csv(delimiter="|"),
    "all-quoted.csv": as_csv(quoting=csv.QUOTE_ALL),
    "single-quotes.csv": as_csv(delimiter=";", quotechar="'"),
    "backslashes.csv": as_csv(quoting=csv.QUOTE_ALL, doublequote=False, escapechar="\\"),
    "spaced.csv": "text, label\n" + "".join(f"{as_csv([[text]]).rstrip()}, {label}\n" for text, label in ROWS),
    "carriage-returns.csv": as_csv(quoting=csv.QUOTE_ALL, lineterminator="\r"),
    "bom.csv": as_csv().encode("utf-8-sig"),
    "utf16.txt": as_csv(delimiter="\t").encode("utf-16"),
    "windows.csv": as_csv().encode("cp1252"),
    "excel-hint.csv": "sep=;\r\n" + as_csv(delimiter=";"),
    "titled.csv": as_csv([["Tickets of May"], ["Exported", "today"], [], [" TEXT", "Label "], *ROWS]),
    "gaps.csv": as_csv([[], ["text", "label"], *ROWS[:2], [], ["", ""], *ROWS[2:], ["", ""]]),
    "joined.csv": as_csv([["text", "label"], *ROWS[:3], ["text", "label"], *ROWS[3:]]),
    "own-names.csv": as_csv([["Anliegen", "Team"], *ROWS]),
    "no-header.csv": as_csv(ROWS),
    "indexed.csv": FRAME.to_csv(),
    "lines.jsonl": FRAME.to_json(orient="records", lines=True) + "\n\n",
    "lines.json.gz": FRAME.to_json(orient="records", lines=True),
    "wrapped.json": json.dumps({"version": 1, "data": FRAME.to_dict("records")}, indent=1),
    "lists.json": json.dumps(FRAME.to_dict("list")),
    **{f"{layout}.json": FRAME.to_json(orient=layout) for layout in ("records", "columns", "index", "split")},
    "table.parquet": FRAME.to_parquet(),
}


@pytest.mark.parametrize("name", SAME_ROWS)
def test_every_way_of_saving_gives_the_same_rows(name, saved, piped, pairs):
    path = saved(SAME_ROWS[name], name)
    assert pairs(path) == ROWS
    piped(path.read_bytes())
    assert pairs("-") == ROWS


def test_quotes_and_accents_that_first_appear_late(saved, pairs):
    rows = [("an ordinary text", "a")] * 6000 + [("Der Kühlschrank läuft, aber die Tür schließt nicht", "b")]
    assert pairs(saved(as_csv([("text", "label"), *rows]).encode("cp1252"))) == rows


@pytest.mark.parametrize("text", ["padded, as exported\0\0", "very, very long\n" * 20_000], ids=["nul", "long"])
def test_unusual_first_texts(text, saved, pairs):
    rows = [(text, "a"), *ROWS]
    assert pairs(saved(as_csv([("text", "label"), *rows]))) == rows


def test_stray_quotes_in_a_tab_file_swallow_no_rows(saved, pairs):
    rows = [('"Great start but', "1"), ("a dull middle part", "0"), ('and so it ends"', "1")]
    assert pairs(saved("text\tlabel\n" + "".join(f"{t}\t{label}\n" for t, label in rows), "a.tsv")) == rows


@pytest.mark.parametrize(
    "lines",
    [
        ["Hello, I need help", "Thanks, bye"],
        ["refund", "", '"Never" again', "one\u2028line; still"],
        ["I paid 5,000 euros"],
        ["这个电影非常好看", "不好看"],
    ],
)
def test_one_text_a_line(lines, saved):
    assert cells(saved("\n".join(lines) + "\n", "a.txt")) == [(line,) for line in lines]


def test_one_named_column_keeps_its_commas(saved):
    assert cells(saved('text\nHello, you\n"Quoted, too"\nYes,sure\n')) == [
        ("Hello, you",),
        ("Quoted, too",),
        ("Yes,sure",),
    ]


def test_an_unclear_first_row_needs_an_option(saved):
    path = saved("great film,pos\nbad film,neg\n")
    with pytest.raises(InputError, match="--header or --no-header"):
        open_table(path)
    assert cells(path, header=False) == [("great film", "pos"), ("bad film", "neg")]
    assert cells(path, header=True) == cells(path, label_column="pos") == [("bad film", "neg")]


def test_a_label_that_is_a_usual_column_name_is_not_a_header(saved, pairs):
    rows = [("why", "question"), ("nice", "praise"), ("how so", "question"), ("good", "praise")]
    assert pairs(saved(as_csv(rows)), ReadOptions(text_columns=("1",))) == rows


def test_row_numbers_are_a_spreadsheets(saved):
    table = open_table(saved('Title\n\ntext,label\n"a\nb",x\n\nc,y\n'))
    assert next(table.blocks()).row_numbers == [4, 6]


def test_stated_separator_and_encoding(saved):
    path = saved("text~label\nżółć~a\n".encode("iso8859-2"))
    assert cells(path, separator="~", encoding="iso8859-2") == [("żółć", "a")]
    assert cells(saved("a,b\nc,d\n", "a.txt"), separator="none") == [("a,b",), ("c,d",)]
    with pytest.raises(InputError, match="--encoding"):
        open_table(path, ReadOptions(encoding="utf-8"))


def test_workbook(tmp_path, pairs):
    rows = [["Tickets"], [], ["id", "Text", "Label"], [1, "one", 7], [2, 404, "007"]]
    path = workbook(tmp_path / "a.xlsx", Notes=[["Read me"]], Empty=[], Data=rows)
    assert pairs(path) == [("one", "7"), ("404", "007")]
    assert next(open_table(path).blocks()).row_numbers == [4, 5]


def test_several_sheets_are_named(tmp_path, pairs):
    path = workbook(tmp_path / "a.xlsx", May=[("text", "label"), *ROWS[:2]], June=[("text", "label"), *ROWS[2:]])
    with pytest.raises(InputError, match="'May', 'June'. Pass --sheet"):
        open_table(path)
    assert pairs(path, ReadOptions(sheet="june")) == pairs(path, ReadOptions(sheet="2")) == ROWS[2:]


def test_fasttext(saved, pairs):
    path = saved("__label__a first, text\n\nsecond text __label__b\n", "train.txt")
    assert pairs(path) == [("first, text", "a"), ("second text", "b")]


def test_a_folder_for_each_class(saved, tmp_path, pairs):
    saved("two\nlines\n", "mail/spam/1.txt")
    saved("hello".encode("utf-16"), "mail/ham/2.txt")
    saved(b"\0\1", "mail/ham/.DS_Store")
    assert pairs(tmp_path / "mail") == [("hello", "ham"), ("two\nlines", "spam")]


def test_half_an_emoji_in_json(saved, pairs):
    assert pairs(saved(r'{"text": "cut \ud83d", "label": ["a"]}', "a.jsonl")) == [("cut \ufffd", "a")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", " \n", "is empty"),
        ("a.csv", 'text,label\nok,a\n"never closed,b\nok,a\n', "Row 3 .* quote"),
        ("a.csv", "text,label\nok,a\none, two,b\n", "Row 3 .* 3 cells, not 2"),
        ("a.csv", gzip.compress(as_csv().encode(), mtime=0)[:-20], "damaged or incomplete gzip"),
        ("a.csv", bytes(range(256)), "Save it as"),
        ("a.jsonl", '{"text": "a"}\n\n{"text": \n', "Line 3 .* not valid JSON"),
        ("a.jsonl", '{"text": "a"}\n7\n', "Record 2 .* not an object"),
        ("a.json", "[]", "no records"),
        ("a.xlsx", b"PK\x03\x04 cut short", "damaged"),
        ("a.parquet", FRAME.to_parquet()[:-20], "damaged"),
    ],
    ids=range(10),
)
def test_bad_files_name_the_cause(name, content, message, saved):
    with pytest.raises(InputError, match=message):
        cells(saved(content, name))


def test_missing_file(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        open_table(tmp_path / "absent.csv")


def test_expanded_size_is_limited(saved, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LOADED_BYTES", 10_000)
    with pytest.raises(InputError, match="expands to over"):
        open_table(saved("a" * 10**6, "a.csv.gz"))
    with pytest.raises(InputError, match="limit for its format"):
        open_table(workbook(tmp_path / "a.xlsx", Data=[["a" * 30_000]]))


def test_importing_loads_nothing_heavy():
    code = (
        "import sys, keras_mvn.data; print({'tensorflow', 'keras', 'sklearn', 'pandas', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("name", ["news.csv", "news.txt"])
@pytest.mark.parametrize(
    ("line", "rows"),
    [("{label};'{text}'", 1), ("{label};'{text}'", 8), ("'{text}';{label}", 8), ("{label}; {plain}", 8)],
)
def test_a_label_beside_prose_is_a_column_without_a_header(name, line, rows, saved):
    text = 'Wien, am Montag: der "Rechner" kommt; wer will, zahlt, wer nicht, wartet.'
    cells = {"text": text, "plain": text.replace(";", ",")}
    lines = [line.format(label=["Web", "Sport"][n % 2], **cells) for n in range(rows)]
    table = open_table(saved("\n".join(lines) + "\n", name), ReadOptions(header=False))
    columns = sorted(table.sample, key=lambda column: len(column[0]))
    assert columns == [(["Web", "Sport"] * 4)[:rows], [cells["plain" if "plain" in line else "text"]] * rows]


def test_greetings_and_clauses_are_not_columns(saved):
    for lines in (
        ["Hi, where is it?", "Hi, it broke."] * 4,
        [f"It came on day {n}; thanks for {n} tries" for n in range(8)],
    ):
        assert open_table(saved("\n".join(lines), "texts.txt")).sample == [lines]
