import numpy as np
import pandas as pd
import pytest

from keras_mvn.data import MemoryExamples, ReadOptions, as_examples, as_texts, read_examples
from keras_mvn.errors import InputError

CONTAINERS = [
    list,
    tuple,
    iter,
    np.array,
    pd.Categorical,
    lambda values: np.array(values, object)[:, None],
    lambda values: pd.Series(values, index=[9, 4, 0]),
    lambda values: pd.Series(pd.array(values)),
    lambda values: pd.DataFrame({"column": values}),
]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("labels", [["b", "B ", "b"], [10, 2, 10], [True, False, True], [2.0, 1.0, 2.0]])
def test_labels_keep_their_type(container, labels, pairs):
    examples = MemoryExamples(container(["x", "y", "z"]), container(labels))
    assert pairs(examples) == list(zip("xyz", labels, strict=True))
    assert examples.classes.tolist() == sorted(set(labels))
    assert type(examples.classes.tolist()[0]) is type(labels[0])


def test_weights():
    (chunk,) = MemoryExamples(["x", "y"], [0, 1], pd.Series([0, 2.5], index=[1, 0])).chunks()
    assert (chunk.weights.tolist(), chunk.weights.dtype) == ([0, 2.5], np.float32)


@pytest.mark.parametrize(
    ("labels", "weights", "message"),
    [
        (["a"], None, "2 texts but 1 labels"),
        (None, None, "must be a list"),
        (["a", None], None, "1 missing, the first at position 1"),
        ([np.nan, 1], None, "missing"),
        (["a", " "], None, "missing"),
        ([0.5, 1], None, "continuous"),
        (["a", 1], None, "mixes"),
        ([[0, 1, 1], [1, 0, 0]], None, "a flag for each class"),
        ([[], []], None, "only empty lists"),
        ([[["a"]], ["b"]], None, "plain label"),
        (np.eye(2), None, "one column"),
        ([0, 1], [1], "2 texts but 1 weights"),
        ([0, 1], [1, -1], "not negative"),
        ([0, 1], [1, np.nan], "finite"),
        ([0, 1], [0, 0], "all zero"),
    ],
)
def test_refusals(labels, weights, message):
    with pytest.raises(InputError, match=message):
        MemoryExamples(["x", "y"], labels, weights)


def test_no_texts():
    assert as_texts([]) == []
    with pytest.raises(InputError, match="empty"):
        MemoryExamples([], [])


def test_as_texts():
    texts = ["a", ""]
    assert as_texts(texts) is texts
    assert as_texts(["a", None, np.nan, pd.NA, "é".encode(), 404]) == ["a", "", "", "", "é", "404"]
    assert as_texts(pd.DataFrame({"x": ["a", None], "y": ["b", "c"]}), ("x", "y")) == ["a\nb", "c"]


@pytest.mark.parametrize("texts", ["one text", None, {"a", "b"}, [["a", "b"]], np.zeros((2, 3))])
def test_what_is_not_a_column_of_texts(texts):
    with pytest.raises(InputError, match="`texts"):
        as_texts(texts)


TICKETS = pd.DataFrame(
    {
        "id": [7, 8, 9],
        "Anliegen": ["my card was charged twice", "the app will not start", None],
        "team": ["questions about bills and cards", "faults in the app itself", "anything else at all"],
    }
)


def test_a_frames_columns_are_chosen_as_a_files(saved):
    frame = TICKETS.rename(columns={"team": "label"})
    assert as_texts(frame) == ["my card was charged twice", "the app will not start", ""]
    (from_frame,), (from_file,) = as_examples(frame).chunks(), read_examples(saved(frame.to_csv())).chunks()
    assert (from_frame.texts, from_frame.labels.tolist()) == (from_file.texts, from_file.labels.tolist())
    assert as_texts(frame[["label"]]) == frame["label"].tolist()
    assert as_texts(frame[:0], ["anliegen"]) == []


@pytest.mark.parametrize("labels", [TICKETS.team, TICKETS.team.tolist(), TICKETS.team.str.len()])
def test_the_labels_column_is_never_text(labels):
    examples = as_examples(TICKETS, labels)
    assert (examples.text_columns, examples.texts[0]) == (("Anliegen",), "my card was charged twice")


def test_an_unclear_frame_names_the_way_out():
    with pytest.raises(InputError, match="'Anliegen', 'team'.* Pass that column alone"):
        as_texts(TICKETS)
    with pytest.raises(InputError, match="holds the text"):
        as_examples(TICKETS[["team"]], TICKETS.team)
    assert read_examples(TICKETS, ReadOptions(text_columns=("Anliegen",), label_column="team")).skipped == 1
