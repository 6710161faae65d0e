import pandas as pd
import pytest

from keras_mvn import InputError
from keras_mvn.data import MemoryExamples
from keras_mvn.data.label_names import NoExamples, as_label_names, check_labels_can_be_learnt


def pairs(source):
    names = as_label_names(source)
    return sorted((names.classes[label], text) for label, text in zip(names.labels, names.texts, strict=True) if text)


NAMES = [("billing", "billing"), ("late_delivery", "late delivery")]
DESCRIBED = sorted([*NAMES, ("billing", "billing: Invoices, charges")])


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("labels.txt", "billing\nlate_delivery\n", NAMES),
        ("labels.txt", "\ufeff\r\n billing \r\n\r\nlate_delivery", NAMES),
        ("labels.txt", "billing\tInvoices, charges\nlate_delivery\t\n", DESCRIBED),
        ("labels.csv", "Label\nbilling\nlate_delivery\n", NAMES),
        ("labels.csv", 'billing,"Invoices, charges"\nlate_delivery,\n', DESCRIBED),
        ("labels.csv", 'name,description\nbilling,"Invoices, charges"\nlate_delivery,\n', DESCRIBED),
        ("labels.csv", "id;Description;Category\n1;Invoices, charges;billing\n2;;late_delivery\n", DESCRIBED),
        ("labels.csv", 'Team,What it handles\nbilling,"Invoices, charges"\nlate_delivery,\n', DESCRIBED),
        ("labels.csv", "label,name\n0,billing\n1,delivery\n", [("0", "billing"), ("1", "delivery")]),
        ("labels.csv", "id,name\n0,billing\n1,late_delivery\n", NAMES),
        (
            "labels.txt",
            "Returns, refunds\nbilling\nbugs\n",
            [("Returns, refunds", "Returns refunds"), NAMES[0], ("bugs",) * 2],
        ),
        (
            "labels.jsonl",
            '{"label": "billing", "description": "Invoices, charges"}\n{"label": "late_delivery"}',
            DESCRIBED,
        ),
    ],
)
def test_label_files_as_people_save_them(name, content, expected, tmp_path):
    (tmp_path / name).write_text(content, "utf-8", newline="")
    assert pairs(tmp_path / name) == expected


def test_a_workbook_a_mapping_and_a_list(tmp_path):
    described = {"billing": "Invoices, charges", "late_delivery": None}
    pd.DataFrame(described.items(), columns=["Name", "Description"]).to_excel(tmp_path / "labels.xlsx", index=False)
    assert pairs(tmp_path / "labels.xlsx") == pairs(described) == DESCRIBED
    assert pairs(list(described)) == NAMES


def test_names_are_read_as_words():
    found = dict(pairs(["PlayMusic", "__label__sci.space", "iPhone", "体育", "cat"]))
    assert found == {
        "PlayMusic": "Play Music",
        "__label__sci.space": "sci space",
        "iPhone": "iPhone",
        "体育": "体育",
        "cat": "cat",
    }


@pytest.mark.parametrize("labels", [["3"], ["LABEL_7"], ["Class A"], ["B"], ["priority 1", "priority 2"]])
def test_a_name_that_says_nothing_needs_a_description_or_rows(labels):
    names = as_label_names(["billing", *labels])
    with pytest.raises(InputError, match=f"Nothing says what these labels mean: '{labels[0]}'"):
        check_labels_can_be_learnt(names, NoExamples())
    check_labels_can_be_learnt(names, MemoryExamples(["a text"] * len(labels), labels))
    check_labels_can_be_learnt(as_label_names({"billing": "", **dict.fromkeys(labels, "bugs")}), NoExamples())


def test_labels_that_only_the_rows_or_only_the_list_have_are_named(caplog):
    check_labels_can_be_learnt(as_label_names(["billing", "bug"]), MemoryExamples(["a", "b"], ["Billing", "biling"]))
    assert "become classes too: 'biling'." in caplog.text
    assert "too seldom: 'bug'." in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\nmy bill,billing\nan invoice,Billing\n", "listed more than once"),
        ("name,description\n,Invoices\nbugs,\n", "without a label: 'Invoices'"),
        ("label\n", "No label is listed"),
        ("billing\n", "Only one label"),
    ],
)
def test_mistakes_are_named(content, message, tmp_path):
    (tmp_path / "labels.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        check_labels_can_be_learnt(as_label_names(tmp_path / "labels.csv"), NoExamples())
