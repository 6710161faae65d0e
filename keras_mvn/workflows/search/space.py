"""Which settings a search varies, and over what values."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keras_mvn.config import RUN_SETTINGS, Architecture, make_settings, read_settings_file
from keras_mvn.errors import InputError

SpaceSource = str | Path | Mapping[str, Any] | None

# All trials share one tokenising, one table of starting vectors, one split, one n-gram branch and one encoder head.
SHARED_SETTINGS = {
    *("model", "vectors", "tokens", "min_count", "max_tokens", "embedding_dim", "ngrams", "encoder"),
    *("effort", "frozen_encoder", "validation_share", "class_weight", "seed"),
}
UNSCORED_SETTINGS = {"refit", *RUN_SETTINGS}

_TRAINING = {
    "dropout": {"min": 0.1, "max": 0.5},
    "learning_rate": {"min": 0.001, "max": 0.01, "log": True},
    "embedding_rate": {"min": 0.03, "max": 1.0, "log": True},
    "batch_size": [16, 32, 64],
}
_VIEWS = {
    "views": [2, 4, 6, 8],
    "view_dim": [48, 64, 96],
    "links": ["none", "previous", "all"],
    "convolutions": [False, True],
    "embedding_dropout": {"min": 0.4, "max": 0.75},
}
_LSTM = {"lstm_dim": [32, 64, 100], "context_dim": [32, 64, 100]}
_BINARY = {"alpha": {"min": 0.1, "max": 1.0}, "beta": {"min": 0.5, "max": 2.0, "log": True}}
_ADVERSARY = {
    "gamma": {"min": 0.01, "max": 0.3, "log": True},
    "delta": {"min": 0.01, "max": 0.3, "log": True},
    "reversal": {"min": 0.1, "max": 2.0, "log": True},
}
_ENCODER = {
    "views": [2, 4, 8],
    "dropout": _TRAINING["dropout"],
    "learning_rate": {"min": 0.0002, "max": 0.002, "log": True},
    "encoder_rate": {"min": 0.00001, "max": 0.0002, "log": True},
}
DEFAULT_SPACES: dict[Architecture, dict[str, Any]] = {
    "mvn": {**_VIEWS, **_TRAINING},
    "amvn": {**_VIEWS, "class_dim": [8, 16, 32], **_BINARY, **_ADVERSARY, **_TRAINING},
    "amb": {**_LSTM, **_BINARY, **_ADVERSARY, **_TRAINING},
    "mb": {**_LSTM, **_BINARY, **_TRAINING},
    "han": {**_LSTM, "pooling": ["attention", "mean", "max"], **_TRAINING},
    "cnn": {"filters": [50, 100, 200], **_TRAINING},
}


@dataclass(frozen=True)
class Choices:
    values: tuple[Any, ...]

    def draw(self, name: str, hp: Any) -> Any:
        if len(self.values) == 1:
            return hp.Fixed(name, self.values[0])
        return hp.Boolean(name) if isinstance(self.values[0], bool) else hp.Choice(name, list(self.values))


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool

    def draw(self, name: str, hp: Any) -> float:
        sampling = "log" if self.log else "linear"
        if isinstance(self.low, int):
            return hp.Int(name, self.low, self.high, sampling=sampling)
        # Three digits read well in a settings file, and no search can resolve more.
        rounded = float(f"{hp.Float(name, self.low, self.high, sampling=sampling):.3g}")
        return min(max(rounded, self.low), self.high)


Space = dict[str, Choices | Range]


def draw(space: Space, hp: Any) -> dict[str, Any]:
    """Declares the space in Keras Tuner's `hp`, and gives the settings that `hp` holds."""
    return {name: values.draw(name, hp) for name, values in space.items()}


def read_space(source: SpaceSource, model: Architecture, encoder: bool = False) -> Space:
    """Checks a TOML file or a mapping like it. Without one, gives the default space of `model`, or of an encoder."""
    if source is None:
        source = _ENCODER if encoder else DEFAULT_SPACES[model]
    entries = source if isinstance(source, Mapping) else read_settings_file(Path(source))
    if not entries:
        raise InputError("The search space is empty. List the values of a setting, as in `views = [2, 4, 8]`.")
    return {name: _read_entry(name, entry) for name, entry in sorted(entries.items())}


def _read_entry(name: str, entry: Any) -> Choices | Range:
    if name in SHARED_SETTINGS:
        raise InputError(
            f"`{name}` cannot be searched: it changes the tokenising, the split or the n-gram branch, which all trials "
            "share. Run a search for each of its values instead."
        )
    if name in UNSCORED_SETTINGS:
        raise InputError(f"`{name}` cannot be searched: it does not change a trial's score. Give it as a setting.")

    def checked(value: Any) -> Any:
        return getattr(make_settings({name: value}), name)

    if isinstance(entry, list | tuple) and entry and None not in entry:
        return Choices(tuple(dict.fromkeys(map(checked, entry))))
    if isinstance(entry, Mapping) and entry.keys() - {"log"} == {"min", "max"}:
        low, high, log = checked(entry["min"]), checked(entry["max"]), entry.get("log", False)
        if {type(low), type(high)} <= {int, float} and low < high and (log is False or (log is True and low > 0)):
            return Range(low, high, log)
    raise InputError(
        f"In the search space, `{name}` cannot be {entry!r}. Give a list of values, or a rising range of numbers such "
        "as { min = 1, max = 8 }, to which `log = true` may be added if it starts above 0."
    )
