"""Every line of a file is answered, or counted and named. Where two readings are plausible, reading stops."""

import json

import pytest
import xlsxwriter

from keras_mvn.data import ReadOptions, open_table, predict_table, read_examples
from keras_mvn.errors import InputError

TEXTS = [f"my order of {thing} has not come yet" for thing in ("tea", "soap", "pens", "rice", "wool", "jam")]
TEAMS = ["post", "shop"] * 3


@pytest.fixture
def answered(saved, capsys):
    """The texts that `predict` is given for a file."""

    def run(content, name="data.csv", remembered=(), **options):
        seen = []
        predict = lambda texts: seen.extend(texts) or {"prediction": texts}  # noqa: E731
        predict_table(saved(content, name), None, ReadOptions(**options), predict, remembered_text_columns=remembered)
        return seen

    return run


def lines(header, row):
    rows = (row.format(n=n, text=text, team=team) for n, (text, team) in enumerate(zip(TEXTS, TEAMS, strict=True)))
    return "\n".join([header, *rows]) + "\n"


@pytest.mark.parametrize("name", ["inbox.txt", "inbox.csv"])
@pytest.mark.parametrize("line", ["no email, text, message, nothing", "question", '{"error": 500} is all I get'])
@pytest.mark.parametrize("position", [2, 6])
def test_no_text_in_a_list_is_taken_for_a_header(name, line, position, answered):
    texts = [*TEXTS[:position], line, *TEXTS[position:]]
    assert answered("\n".join(texts), name, remembered=["text"]) == texts


@pytest.mark.parametrize("line", ["no email, text, message, nothing", '{"error": 500} is all I get'])
def test_nor_is_its_first_line(line, answered):
    assert answered("\n".join([line, *TEXTS]), "inbox.txt", remembered=["text"]) == [line, *TEXTS]


def test_broken_json_names_the_way_to_read_lines(answered):
    content = '{"error": 500}\nmy parcel is late\n'
    with pytest.raises(InputError, match="--separator none"):
        answered(content, "inbox.txt")
    assert answered(content, "inbox.txt", separator="none") == content.splitlines()


@pytest.mark.parametrize(("separator", "before"), [("\t", 2000), (",", 2000), (",", 0), (";", 0)])
def test_stray_quotes_never_merge_rows(separator, before, answered):
    texts = [*TEXTS[:1] * before, '"my screen broke', *TEXTS[:2], 'I ordered the 55"']
    content = f"id{separator}text\n" + "".join(f"{n}{separator}{text}\n" for n, text in enumerate(texts))
    with pytest.raises(InputError, match=f"row {before + 2} .* line {before + 5}.* --quote none"):
        answered(content)
    assert answered(content, quote="none") == texts
    assert len(answered(content, quote='"')) == before + 1


def test_quoted_line_breaks_are_not_stray_quotes(answered):
    texts = ["Hi,\nit broke, sadly\nThanks,\nAl", "a,b\nc,d\ne,f"]
    assert answered("id,text\n" + "".join(f'1,"{text}"\n' for text in texts)) == texts


@pytest.mark.parametrize(
    "document",
    [
        {"data": {"tickets": [{"id": 1, "text": text} for text in TEXTS]}, "message": "ok"},
        {"result": {"texts": TEXTS}, "count": 6},
        {f"T-{n}": {"text": text} for n, text in enumerate(TEXTS)},
        [{"id": 1, "data": {"text": text}} for text in TEXTS],
    ],
)
def test_nested_records(document, answered):
    assert answered(json.dumps(document), "a.json") == TEXTS


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"data": {"open": [{"text": "a"}], "closed": [{"text": "b"}]}}, "several lists"),
        ({"data": {"rows": [[1, "a b c"]]}}, "where the records"),
        ([{"id": n, "payload": {"words": text}} for n, text in enumerate(TEXTS)], "holds the text"),
        ([{"payload": {"words": text}} for text in TEXTS], "nested"),
        ([{"id": 1, "message": {"words": text}} for text in TEXTS], "nested"),
    ],
)
def test_json_is_never_a_text(document, message, answered):
    with pytest.raises(InputError, match=message):
        answered(json.dumps(document), "a.json")


def test_a_column_that_is_partly_labelled_is_a_rival(saved):
    rows = "".join(f"{TEXTS[n % 6]},{['low', 'high'][n % 2]},{'post' * (n == 3)}\n" for n in range(40))
    with pytest.raises(InputError, match="'priority', 'team'. Pass --label-column"):
        read_examples(saved("text,priority,team\n" + rows))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("id,address,issue", '{n},"{n} rue de la Paix, Paris",{team} late'),
        ("id,ship_to,issue", '{n},"{n} High Street, Little Town, Kent",{team} late'),
        ("id,label,created", "{n},{team},2024-03-0{n}"),
        ("id,label,created", "{n},{team},1{n} March 2024"),
        ("id,label,sender", "{n},{team},someone{n}@example.org"),
        ("id,label,priority", "{n},{team},low"),
    ],
)
def test_what_is_not_text_is_not_guessed_to_be(header, row, answered):
    with pytest.raises(InputError, match="holds the text.*--text-column"):
        answered(lines(header, row))


@pytest.mark.parametrize("header", ["subject,body,label", "Title,Text,Label", "Summary,Description,Team"])
def test_a_subject_is_read_with_its_body(header, saved, pairs):
    assert pairs(saved(lines(header, "Order {n},{text},{team}")))[0] == (f"Order 0\n{TEXTS[0]}", "post")


def test_a_subject_may_be_the_label(saved, pairs):
    assert pairs(saved(lines("text,subject", "{text},{team}"))) == list(zip(TEXTS, TEAMS, strict=True))


def test_prose_that_is_left_out_is_named(saved, caplog):
    read_examples(saved(lines("text,reply,label", "{text},{text},{team}")))
    assert "column 'reply' is not read as text" in caplog.text


@pytest.mark.parametrize(
    "content",
    [
        lines("id,text,label,note", "{n},{text},{team}") + "7,Hello, is it lost?,post\n",
        lines("id,text,label,note", "{n},{text},{team},") + "7,Hello, is it lost?,post,\n",
        lines("id,text,label", "{n},{text},{team}") + "7,Hello, is it lost?\n",
    ],
)
def test_unquoted_commas_make_no_classes(content, saved):
    with pytest.raises(InputError, match="Put quotes around texts"):
        read_examples(saved(content))


def test_rows_may_leave_out_their_empty_last_cells(saved):
    assert len(read_examples(saved(lines("text,label,note", "{text},{team}") + "it is lost,post,call back\n"))) == 7


def test_further_header_rows_are_named_and_left_out(saved, answered, caplog):
    header = 'StartDate,Progress,Q1,Q2\nStart Date,Progress,Which team?,What went wrong?\n"{{""ImportId"":1}}",b,c,d'
    content = lines(header.format(), "2026-03-0{n},100,{team},{text}")
    examples = read_examples(saved(content), ReadOptions(text_columns=("Q2",), label_column="Q1"))
    assert examples.class_counts() == {"post": 3, "shop": 3}
    assert "left out row(s) 2, 3" in caplog.text
    assert answered(content, remembered=["Q2"]) == answered(content) == TEXTS


def test_rows_above_a_header_are_not_dropped_if_they_are_data(saved):
    with pytest.raises(InputError, match="Row 3 .* rows above it look like data"):
        open_table(saved(lines("a lost parcel,post\na torn bag,shop\ntext,label", "{text},{team}")))


def test_without_a_header_the_first_rows_are_no_title(answered):
    assert answered(lines("not labelled yet", "{text},{team}"), text_columns=("1",)) == ["not labelled yet", *TEXTS]


def test_repeats_of_the_header_are_counted(saved, caplog):
    part = "\ufeff" + lines("text,label", "{text},{team}")
    assert len(read_examples(saved(part * 2))) == 12
    assert caplog.text.count("left out 1 repeat(s) of the header, from row(s) 8") == 1


def test_a_cut_character_garbles_no_other_row(answered):
    content = b"text\nabgeschnitten \xc3\n" + "Grüße aus Köln\n".encode()
    with pytest.raises(InputError, match="--encoding utf-8"):
        answered(content)
    assert answered(content, encoding="utf-8") == ["abgeschnitten \ufffd", "Grüße aus Köln"]


def test_a_stray_cell_far_from_the_table_is_refused_before_loading(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["text", *TEXTS])
        sheet.write("ZZ9000", "x")
    with pytest.raises(InputError, match="column ZZ and row 9,000"):
        open_table(tmp_path / "a.xlsx")
