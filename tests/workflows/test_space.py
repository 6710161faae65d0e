import re
from pathlib import Path
from typing import get_args

import keras_tuner
import pytest

from keras_mvn import InputError
from keras_mvn.config import Architecture, make_settings
from keras_mvn.workflows.search.space import draw, read_space

READY = sorted((Path(__file__).parents[2] / "tuning").glob("*.toml"))


@pytest.mark.parametrize(
    ("source", "model"), [*((path, "amvn") for path in READY), *((None, model) for model in get_args(Architecture))]
)
def test_ready_spaces_give_valid_settings_that_vary(source, model):
    space, hp, drawn = read_space(source, model), keras_tuner.HyperParameters(), []
    draw(space, hp)
    for seed in range(30):
        hp.values = {entry.name: entry.random_sample(seed) for entry in hp.space}
        drawn.append(make_settings(draw(space, hp)))
    assert all(len({getattr(settings, name) for settings in drawn}) > 1 for name in space)


def test_values_take_the_type_of_their_setting():
    space = read_space({"alpha": {"min": 0, "max": 1}, "gamma": [0, 0.5], "views": {"min": 1, "max": 3}}, "amvn")
    draw(space, hp := keras_tuner.HyperParameters())
    assert [type(entry).__name__ for entry in hp.space] == ["Float", "Choice", "Int"]


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"max_tokens": [64, 128]}, "`max_tokens` cannot be searched: it changes the tokenising"),
        ({"validation_share": [0.1, 0.2]}, "`validation_share` cannot be searched"),
        ({"refit": [True, False]}, "does not change a trial's score"),
        ({"veiws": [2]}, "Did you mean: views"),
        ({"views": [0, 2]}, "`views` cannot be 0"),
        ({"views": 4}, "Give a list"),
        ({"views": []}, "Give a list"),
        ({"views": {"min": 8, "max": 2}}, "rising range"),
        ({"links": {"min": "all", "max": "none"}}, "range of numbers"),
        ({"dropout": {"min": 0, "max": 0.5, "log": True}}, "starts above 0"),
        ({}, "space is empty"),
        ("missing.toml", "Cannot read"),
    ],
)
def test_a_bad_space_is_refused(space, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_space(space, "mvn")
