from pathlib import Path

import numpy as np
import pytest

from keras_mvn.data import ReadOptions, limits, read_examples
from keras_mvn.errors import InputError

AS_SAVED = Path(__file__).parents[3] / "shared" / "data" / "as_saved"
TICKETS = "id,Subject,Body,Team\n1,Card was charged twice,Please refund me soon,billing\n2,,It will not start,billing\n"


def labelled(labels, column="label"):
    return f"text,{column}\n" + "".join(f'some secret words,"{label}"\n' for label in labels)


def test_labels_stay_as_typed_and_unusable_rows_are_named(saved, pairs, caplog):
    examples = read_examples(saved("text,label\na,NA\nb,None\nnull,null\nd,007\n ,NA\nsecret,\n"))
    assert pairs(examples) == [("a", "NA"), ("b", "None"), ("null", "null"), ("d", "007")]
    assert (len(examples), examples.skipped) == (4, 2)
    assert "rows 6 (no text), 7 (no label)" in caplog.text
    assert "secret" not in caplog.text


def test_classes_are_sorted(saved):
    examples = read_examples(saved(labelled(["zebra", "ant", "mole"])))
    (chunk,) = examples.chunks()
    assert examples.classes.tolist() == ["ant", "mole", "zebra"]
    assert (chunk.labels.tolist(), chunk.labels.dtype) == ([2, 0, 1], np.int32)
    assert (chunk.weights.tolist(), chunk.weights.dtype) == ([1, 1, 1], np.float32)


def test_spellings_are_merged_and_reported(saved, pairs, caplog):
    path = saved(labelled(["spam", "Spam", "Spam", " SPAM ", "1.0", "1", "7", "007"]))
    assert [label for _, label in pairs(path)] == ["Spam"] * 4 + ["1", "1", "7", "007"]
    assert "'spam', ' SPAM ' as 'Spam'; '1.0' as '1'" in caplog.text


@pytest.mark.parametrize(
    ("known", "labels", "classes", "positions"),
    [
        (["ham", "spam"], ["SPAM", "eggs"], ["ham", "spam", "eggs"], [1, 2]),
        (["A", "a"], ["a", "A"], ["A", "a"], [1, 0]),
        ([2, 10], ["10.0", "2"], [2, 10], [1, 0]),
        ([False, True], ["true", "maybe"], [False, True, "maybe"], [1, 2]),
        (range(12), range(12), list(range(12)), list(range(12))),
    ],
)
def test_known_classes(known, labels, classes, positions, saved):
    examples = read_examples(saved(labelled(labels)), known_classes=np.array(known))
    assert examples.classes.tolist() == classes
    assert next(examples.chunks()).labels.tolist() == positions


def test_two_text_columns_need_known_names_an_option_or_a_model(saved, pairs):
    path = saved(TICKETS)
    with pytest.raises(InputError, match="'Betreff', 'Inhalt'. Pass --text-column"):
        read_examples(saved(TICKETS.replace("Subject,Body", "Betreff,Inhalt"), "de.csv"), ReadOptions(header=True))
    stated = read_examples(path, ReadOptions(text_columns=("subject", "3")))
    assert (stated.text_columns, stated.label_column) == (("Subject", "Body"), "Team")
    joined = [("Card was charged twice\nPlease refund me soon", "billing"), ("It will not start", "billing")]
    assert pairs(stated) == pairs(path) == pairs(path, remembered_text_columns=("subject", "body")) == joined


def test_a_headerless_file_has_no_names_to_remember(saved):
    examples = read_examples(saved("1,this one was great\n0,this one was awful\n"))
    assert (examples.text_columns, examples.label_column, len(examples)) == ((), None, 2)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (labelled(np.linspace(-1, 1, 30)), {}, "continuous score"),
        (labelled(f"0,{n}" for n in range(11, 40)), {}, "continuous score"),
        (labelled((f"T-{n}" for n in range(30)), "ticket"), {}, "looks like an id"),
        (labelled(["a", "b", "a; b"]), {}, "several labels"),
        (labelled(["[0, 1, 1]", "[1, 0, 0]"]), {}, "a flag for each class"),
        ("text,label\n", {}, "no row with both"),
        ("text\nonly a text\n", {}, "no column of labels"),
        ("text,topic,intent\nx,a,b\n", {}, "'topic', 'intent'. Pass --label-column"),
        (labelled("ab"), {"label_column": "team"}, "no single column 'team'. Its columns are 'text', 'label'"),
        (labelled("ab"), {"label_column": "1", "text_columns": ("1",)}, "cannot be both"),
    ],
    ids=range(10),
)
def test_refusals(content, options, message, saved):
    with pytest.raises(InputError, match=message):
        read_examples(saved(content), ReadOptions(**options))


@pytest.mark.parametrize(
    ("content", "separator"),
    [
        (labelled(["['a', 'b']", "['c']", "[]", ""]), None),
        (labelled(["['a' 'b']", "c", "[]"]), None),
        (labelled(["a| b|", "c|C", "[]"]), "|"),
        ('{"text": "x", "label": ["b", "a"]}\n{"text": "y", "label": "c"}\n{"text": "z", "label": []}', None),
    ],
    ids=range(4),
)
def test_several_labels_a_row(content, separator, saved):
    examples = read_examples(saved(content), ReadOptions(label_separator=separator))
    assert (examples.multi_label, np.char.lower(examples.classes).tolist().count("c")) == (True, 1)
    sets = [sorted(examples.classes[place].lower() for place in row) for row in next(examples.chunks()).labels]
    assert sets == [["a", "b"], ["c"], []]


def test_lists_of_one_label_are_plain_labels(saved, pairs):
    examples = read_examples(saved(labelled(["['a']", "[b]", "[]"])))
    assert (examples.multi_label, examples.classes.tolist(), examples.skipped) == (False, ["[b]", "a"], 1)


def test_half_stars_and_commas_inside_labels_are_classes(saved):
    assert read_examples(saved(labelled(["0.5", "1", "1.5"] * 5))).classes.tolist() == ["0.5", "1", "1.5"]
    assert read_examples(saved(labelled(["Food, drink", "Food"]))).classes.tolist() == ["Food", "Food, drink"]


def test_limits(saved):
    with pytest.raises(InputError, match="over 10,000 classes"):
        read_examples(saved(labelled(f"c{n // 2}" for n in range(20_002))))
    with pytest.raises(InputError, match="Row 1 .* over 1,000,000 characters"):
        read_examples(saved('{"label": "a", "text": "' + "x" * (limits.MAX_TEXT_CHARACTERS + 1) + '"}', "a.jsonl"))


def test_standard_input_is_read_again_in_chunks(piped, pairs):
    piped(labelled("ab" * 5000).encode())
    examples = read_examples("-")
    assert [len(chunk.texts) for chunk in examples.chunks()] == [8192, 1808]
    assert pairs(examples) == [("some secret words", label) for label in "ab" * 5000]


def test_a_small_file_is_read_once_and_a_large_one_must_not_change(saved, monkeypatch):
    small = read_examples(saved(labelled("aab")))
    monkeypatch.setattr("keras_mvn.data.file_examples.KEPT_BYTES", 100)
    examples = read_examples(saved(labelled("aab")))
    assert examples.class_counts() == {"a": 2, "b": 1}
    saved(labelled("abcd"))
    assert small.class_counts() == {"a": 2, "b": 1}
    assert (small.cells("label"), small.row_names([2])) == (["a", "a", "b"], ["4"])
    with pytest.raises(InputError, match="changed while"):
        next(examples.chunks())


@pytest.mark.skipif(not AS_SAVED.exists(), reason="the collected files are not here")
class TestFilesAsSaved:
    @pytest.mark.parametrize(
        ("name", "text_columns", "rows", "classes"),
        [
            ("gnad_semicolon_de.csv", (), 66, 9),
            ("sms_spam_latin1.csv", (), 1626, 2),
            ("imdb_labelled_no_header.txt", (), 1000, 2),
            ("phrasebank_cr_only.csv", (), 1020, 3),
            ("cooking_fasttext.txt", (), 1649, 557),
            ("dbpedia.jsonl", (), 256, 14),
            ("vsmec_vi.xlsx", (), 686, 7),
            ("ag_news_no_header.csv", ("2", "3"), 588, 4),
        ],
    )
    def test_loads(self, name, text_columns, rows, classes):
        examples = read_examples(AS_SAVED / name, ReadOptions(text_columns=text_columns))
        assert (len(examples), len(examples.classes)) == (rows, classes)

    @pytest.mark.parametrize(
        ("name", "message"),
        [
            ("semeval_headlines_bom.csv", "continuous score"),
            ("ag_news_no_header.csv", "2, 3. Pass --text-column"),
        ],
    )
    def test_is_refused(self, name, message):
        with pytest.raises(InputError, match=message):
            read_examples(AS_SAVED / name)
