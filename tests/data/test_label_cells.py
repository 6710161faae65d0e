"""A label cell with structure is parsed or refused. It never becomes a class."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from keras_mvn.data import ReadOptions, read_examples
from keras_mvn.data.labels import check_several_classes
from keras_mvn.errors import InputError


def label_sets(source, known_classes=None, **options):
    examples = read_examples(source, ReadOptions(**options), known_classes=known_classes)
    rows = (row for chunk in examples.chunks() for row in chunk.labels)
    return [sorted(examples.classes[np.array(row, int, ndmin=1)].tolist()) for row in rows]


@pytest.fixture
def records(saved):
    def save(*records):
        return saved("".join(json.dumps({"text": "some words", **record}) + "\n" for record in records), "a.jsonl")

    return save


@pytest.fixture
def column(saved):
    return lambda *labels: saved(pd.DataFrame({"text": "some words", "label": labels}).to_csv(index=False))


@pytest.mark.parametrize(
    ("cell", "labels"),
    [
        ("[ 3 12]", ["12", "3"]),
        ("['a, b' 'c']", ["a, b", "c"]),
        ("['it is' \"it's\"\n 'c']", ["c", "it is", "it's"]),
        ("[np.str_('a')]", ["a"]),
        ("(1, 2)", ["1", "2"]),
        ("('a', 'b')", ["a", "b"]),
        ("{'a', 'b'}", ["a", "b"]),
        ("[1.10, 2]", ["1.10", "2"]),
        ('{"choices": ["a", "b"]}', ["a", "b"]),
        ("{'a': 1.0, 'b': 0.0, 'c': True}", ["a", "c"]),
        ('[{"id": "7", "name": "a"}, {"id": "8", "name": "b"}]', ["a", "b"]),
        ("[urgent] call", ["[urgent] call"]),
    ],
)
def test_shapes_that_are_read(cell, labels, column):
    assert label_sets(column(cell, "z")) == [labels, ["z"]]


@pytest.mark.parametrize(
    "cell",
    ['{"a": 0.7, "b": 0.3}', '[[0, 4, "PER"]]', '[{"start": 0, "labels": ["PER"]}]', '["a", "b', "[a, b]", "{a,b}"],
)
def test_shapes_that_are_refused(cell, column):
    with pytest.raises(InputError, match="Row 3 .* neither a label nor a list .* --label-column"):
        read_examples(column("z", cell))


def test_failed_formulas_and_invisible_characters_are_no_classes(column):
    examples = read_examples(column("bug\u200b", "bug", "bug.", "\ufeffidea", "#N/A", "\u200b"))
    assert (examples.class_counts(), examples.skipped) == ({"bug": 3, "idea": 1}, 2)


def test_prodigy(records, caplog):
    answers = zip("abcd", ["accept", "reject", "ignore", "accept"], strict=True)
    assert label_sets(records(*({"label": label, "answer": answer} for label, answer in answers))) == [["a"], ["d"]]
    assert "2 (no accepted label)" in caplog.text
    choices = [{"accept": ["a", "b"], "answer": "accept"}, {"accept": ["c"], "answer": "ignore"}]
    assert label_sets(records(*choices)) == [["a", "b"]]


def test_prodigy_with_one_label(records):
    path = records(*({"label": "A", "answer": answer} for answer in ("accept", "reject", "ignore")))
    with pytest.raises(InputError, match="--label-column"):
        check_several_classes(read_examples(path).classes)
    assert label_sets(path, label_column="answer") == [["accept"], ["reject"]]


def test_spacy(records):
    assert label_sets(records({"cats": {"a": 0.0, "b": 1.0}}, {"cats": {"a": 1, "b": 0}})) == [["b"], ["a"]]


def test_label_studios_json(saved):
    def task(*verdicts, **more):
        results = [{"result": [{"value": {"choices": choices}, "type": "choices"}], **more} for choices in verdicts]
        return {"id": 1, "data": {"text": "some words"}, "annotations": results, "predictions": []}

    tasks = [task(["a", "b"]), task(["a"], ["a"]), task(["a"], ["b"]), task(["b"], was_cancelled=True), task()]
    assert label_sets(saved(json.dumps(tasks), "a.json")) == [["a", "b"], ["a"]]


@pytest.mark.parametrize("stated", [None, "labels", ("2", "3")])
def test_labels_in_several_columns(stated, saved):
    path = saved("Summary,Labels,Labels\nit broke,a,\nit is late,a,b\nit is new,,\n")
    assert label_sets(path, label_column=stated) == [["a"], ["a", "b"]]


def test_a_column_of_flags_for_each_label(saved):
    path = saved("text,rude,spam\nx,1,0\ny,1,1\nz,0,0\n")
    assert label_sets(path, label_column=("rude", "spam")) == [["rude"], ["rude", "spam"], []]


@pytest.mark.parametrize(("first", "separator", "second"), [("a", "#", "b"), ("10", ",", "27"), ("a", " ", "b")])
def test_joined_labels_need_an_option(first, separator, second, column):
    path = column(first, second, joined := first + separator + second)
    with pytest.raises(InputError, match=f"--label-separator '{separator}', or --whole-labels"):
        read_examples(path)
    assert label_sets(path, label_separator=separator)[2] == [first, second]
    assert (
        label_sets(path, whole_labels=True)[2] == label_sets(path, known_classes=[first, second, joined])[2] == [joined]
    )


def test_joined_labels_that_never_come_alone(column):
    with pytest.raises(InputError, match="--label-separator ','"):
        read_examples(column("a, b", "b, c", "a, c"))


def test_many_joined_ids_are_not_a_score(column):
    with pytest.raises(InputError, match="--label-separator ','"):
        read_examples(column(*range(30), *(f"{n},{n + 1}" for n in range(29))))


def test_half_stars_with_a_decimal_comma_are_not_joined(column):
    assert len(read_examples(column(*["1", "1,5", "2", "2,5", "5"] * 2)).classes) == 5


def test_section_numbers_are_classes_once_their_column_is_named(column):
    path = column(*[f"{chapter}.{section}" for chapter in range(1, 6) for section in range(1, 6)] * 3)
    with pytest.raises(InputError, match="continuous score"):
        read_examples(path)
    assert len(read_examples(path, ReadOptions(label_column="label")).classes) == 25


def test_commas_between_fasttexts_labels(saved, pairs):
    path = saved("__label__a, __label__b one\n__label__b,__label__a two\n__label__a , three\n", "a.txt")
    assert label_sets(path) == [["a", "b"], ["a", "b"], ["a"]]
    assert next(read_examples(path).text_chunks()) == ["one", "two", "three"]


def test_hugging_faces_class_names(tmp_path, column):
    def save(labels, wrap=lambda feature: feature):
        features = {"team": wrap({"names": ["post", "shop"], "_type": "ClassLabel"})}
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        parquet.write_table(pa.table({"text": ["x"] * len(labels), "team": labels}, metadata=metadata), path)
        return path

    path = tmp_path / "a.parquet"
    assert label_sets(save([1, 0, -1])) == [["shop"], ["post"]]
    assert label_sets(path, known_classes=["0", "1"]) == [["1"], ["0"]]
    assert label_sets(save([[0, 1], [1]], lambda feature: {"feature": feature})) == [["post", "shop"], ["shop"]]
    for unlabelled in (save([-1, -1]), column(-1, -1)):
        with pytest.raises(InputError, match="no row with both"):
            read_examples(unlabelled, known_classes=["post", "shop"])
