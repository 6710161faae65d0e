"""The options that several commands share, and what they amount to."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from keras_mvn.cli import console
from keras_mvn.config import (
    Architecture,
    Effort,
    Settings,
    Strategy,
    make_settings,
    parse_assignment,
    read_settings_file,
)
from keras_mvn.data import Examples, FileExamples, ReadOptions, is_tfds, read_examples
from keras_mvn.storage import Description

Command = Callable[..., None]

Model = Annotated[Path, Argument(metavar="MODEL", help="A .keras file written by `train`.")]
NewModel = Annotated[Path, Option("--output", "-o", help="The .keras file to write.")]
Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A file, a quoted glob of shards, a folder of classes, tfds:NAME[:SPLIT], or - for standard input.",
    ),
]
SeveralData = Annotated[
    list[str],
    Argument(
        metavar="DATA...",
        help="Files, quoted globs of shards, folders of classes, tfds:NAME[:SPLIT], or - for standard input. "
        "Several are joined by column name.",
    ),
]
HeldOut = Annotated[str | None, Option(help="Labelled data to use instead of holding out some rows of DATA.")]
Precision = Annotated[float | None, Option(help="Abstain where needed for answers to be right this often, as in 0.95.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def _setting(name: str) -> Any:
    return Option(help=Settings.model_fields[name].description)


READING = {
    "text_columns": Annotated[
        list[str] | None, Option("--text-column", help="By name or 1-based position. Repeat it to join several.")
    ],
    "label_column": Annotated[
        list[str] | None, Option(help="By name or 1-based position. Repeat it where labels fill several columns.")
    ],
    "label_separator": Annotated[str | None, Option(help="What stands between the labels of a cell that has several.")],
    "whole_labels": Annotated[
        bool | None, Option("--whole-labels", help="Take each cell for one label, whatever it looks like.")
    ],
    "sheet": Annotated[str | None, Option(help="A workbook's sheet, by name or 1-based position.")],
    "header": Annotated[bool | None, Option("--header/--no-header", help="Whether the first row names the columns.")],
    "encoding": Annotated[str | None, Option(help="The file's encoding, such as utf-8 or cp1252.")],
    "separator": Annotated[str | None, Option(help="One character, `tab`, or `none` for one text a line.")],
    "quote": Annotated[str | None, Option(help="The quote around cells, or `none` if quotes are part of the texts.")],
}
GROUPS = {"group_column": Annotated[str | None, Option(help="Hold out rows with one value in this column together.")]}
DATES = {"date_column": Annotated[str | None, Option(help="Hold out the rows that are latest in this column.")]}
SETTINGS = {
    "model": Annotated[Architecture | None, _setting("model")],
    "vectors": Annotated[str | None, _setting("vectors")],
    "encoder": Annotated[str | None, _setting("encoder")],
    "effort": Annotated[Effort | None, _setting("effort")],
    "epochs": Annotated[int | None, _setting("epochs")],
    "seed": Annotated[int | None, _setting("seed")],
    "strategy": Annotated[Strategy | None, _setting("strategy")],
    "cpu_replicas": Annotated[int | None, _setting("cpu_replicas")],
    "log_dir": Annotated[Path | None, _setting("log_dir")],
    "config": Annotated[Path | None, Option(help="A TOML file of settings.")],
    "assignments": Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any setting. Overrides --config; repeatable.")
    ],
}


def also_takes(*groups: dict[str, Any]) -> Callable[[Command], Command]:
    """Adds options to a command, which finds their values in its context."""

    def decorate(command: Command) -> Command:
        own = inspect.signature(command).parameters
        added = {name: annotation for group in groups for name, annotation in group.items()}

        @functools.wraps(command)
        def run(**given: Any) -> None:
            command(**{name: given[name] for name in own})

        more = (
            inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=a) for n, a in added.items()
        )
        run.__signature__ = inspect.Signature([*own.values(), *more])  # type: ignore[attr-defined]
        run.__annotations__ = {**command.__annotations__, **added}
        return run

    return decorate


def read_options(context: typer.Context) -> ReadOptions:
    """What the READING, GROUPS and DATES options of a command say."""
    lists = (value if isinstance(value, list | tuple) else [value] for value in context.params.values())
    if any(is_tfds(value) for values in lists for value in values):
        console.load_tensorflow_quietly()  # Reading would load it, noisily.
    given: dict[str, Any] = {field.name: context.params.get(field.name) for field in dataclasses.fields(ReadOptions)}
    given |= {name: tuple(given[name] or ()) for name in ("text_columns", "label_column")}
    return ReadOptions(**given)


def given_settings(context: typer.Context) -> dict[str, Any]:
    """From --config, then --set, then the options that are named after a setting."""
    given = context.params
    settings = read_settings_file(Path(given["config"])) if given["config"] else {}
    for assignment in given["assignments"] or ():
        settings |= parse_assignment(assignment)
    settings |= {name: value for name, value in given.items() if name in Settings.model_fields and value is not None}
    make_settings(settings)
    return settings


def read_data(context: typer.Context, like: Examples | Description | None = None) -> FileExamples:
    """DATA, in the columns and label spellings of any model that it is for."""
    return _read(context.params["data"], read_options(context), like)


def read_beside(context: typer.Context, name: str, like: Examples | Description) -> FileExamples | None:
    """The labelled data that an option names, which is never split."""
    if not context.params[name]:
        return None
    return _read(
        context.params[name], dataclasses.replace(read_options(context), group_column=None, date_column=None), like
    )


def _read(source: str | list[str], options: ReadOptions, like: Examples | Description | None) -> FileExamples:
    if like is None:
        return read_examples(source, options)
    return read_examples(source, options, remembered_text_columns=like.text_columns, known_classes=like.classes)
