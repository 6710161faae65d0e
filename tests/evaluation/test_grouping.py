import numpy as np
import pytest

from keras_mvn.data import MemoryExamples, read_examples
from keras_mvn.errors import InputError
from keras_mvn.evaluation import Answered, GroupScores, collect_outcomes, group_rows, score_outcomes
from keras_mvn.runtime import Prediction


def grouped(values):
    groups = group_rows(MemoryExamples(["x"] * len(values), ["a"] * len(values)), values)
    return {name: rows.tolist() for name, rows in groups.items()}


def test_spellings_blanks_and_dates():
    assert grouped(["mail", "Mail ", None, "mail", "chat"]) == {"(blank)": [2], "chat": [4], "mail": [0, 1, 3]}
    assert grouped(["2026-04-01", "2026-03-31T09:00", "2026-03-02 10:00"]) == {"2026-03": [1, 2], "2026-04": [0]}
    assert grouped(["2026-03-31 09:00", "2026-03-31 10:00", "2026-03-02"]) == {"2026-03-02": [2], "2026-03-31": [0, 1]}


def test_small_groups_beyond_the_limit_are_merged():
    groups = grouped([f"g{n}" for n in range(50)] * 2 + ["rare", "rarer"])
    assert (len(groups), groups["(others)"]) == (51, [100, 101])


def test_each_group_is_scored_on_its_own_rows(tmp_path):
    (tmp_path / "a.csv").write_text("text,label,channel\nw,a,mail\nskipped,,mail\nx,b,chat\ny,b,mail\nz,b,chat\n")
    examples = read_examples(tmp_path / "a.csv")
    probabilities = np.array([[0.9, 0.1], [0.2, 0.8], [0.6, 0.4], [0.45, 0.55]], np.float32)
    prediction = Prediction(probabilities, *np.zeros((3, 4), bool))
    outcomes = collect_outcomes(examples, examples.classes, [prediction], False)
    assert score_outcomes(outcomes, 0.7, groups=group_rows(examples, "Channel")).groups == [
        GroupScores("chat", 2, 1.0, 1.0, Answered(0.7, 0.5, 1.0)),
        GroupScores("mail", 2, 0.5, pytest.approx(1 / 3), Answered(0.7, 0.5, 1.0)),
    ]
    for by, message in [("month", "give --by one of them"), (["mail"], "4 labelled texts but 1 values")]:
        with pytest.raises(InputError, match=message):
            group_rows(examples, by)
