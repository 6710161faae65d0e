"""The `keras-mvn` command. Each one checks its input, and only then loads TensorFlow and calls the Python API."""

import dataclasses
import json
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from keras_mvn import console, storage
from keras_mvn.cluster import is_chief
from keras_mvn.config import Architecture, Settings, Strategy, make_settings, parse_assignment, read_settings_file
from keras_mvn.data import Examples, ReadOptions, check_prediction_input, is_tfds, read_examples
from keras_mvn.data.labels import check_several_classes
from keras_mvn.errors import InputError
from keras_mvn.export import DEFAULT_TOP_K, check_destination, paste_commands
from keras_mvn.workflows.search import Algorithm, SearchPlan, run_search

if TYPE_CHECKING:
    from keras_mvn.classifier import TextClassifier

app = typer.Typer(
    help="Turn a file of labelled texts into a fast, accurate classifier.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Model = Annotated[Path, Argument(metavar="MODEL", help="A .keras file written by `train`.")]
Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A file, a quoted glob of shards, a folder of classes, tfds:NAME[:SPLIT], or - for standard input.",
    ),
]
HeldOut = Annotated[str | None, Option(help="Labelled data to use instead of a held-out share.")]
Config = Annotated[Path | None, Option(help="A TOML file of settings.")]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any setting. Overrides --config; repeatable.")
]
TextColumns = Annotated[
    list[str] | None, Option("--text-column", help="By name or 1-based position. Repeat it to join several.")
]
LabelColumn = Annotated[str | None, Option(help="By name or 1-based position.")]
Sheet = Annotated[str | None, Option(help="A workbook's sheet, by name or 1-based position.")]
Header = Annotated[bool | None, Option("--header/--no-header", help="Whether the first row names the columns.")]
Encoding = Annotated[str | None, Option(help="The file's encoding, such as utf-8 or cp1252.")]
Separator = Annotated[str | None, Option(help="One character, `tab`, or `none` for one text a line.")]


def _setting(name: str) -> Any:
    return Option(help=Settings.model_fields[name].description)


def _read_options(context: typer.Context) -> ReadOptions:
    if any(is_tfds(context.params.get(name)) for name in ("data", "validation")):
        console.load_tensorflow_quietly()  # Reading would load it, noisily.
    given = {field.name: context.params[field.name] for field in dataclasses.fields(ReadOptions)}
    return ReadOptions(**{**given, "text_columns": tuple(given["text_columns"] or ())})


def _settings(context: typer.Context) -> dict[str, Any]:
    """From --config, then --set, then the options that are named after a setting."""
    given = context.params
    settings = read_settings_file(Path(given["config"])) if given["config"] else {}
    for assignment in given["assignments"] or ():
        settings |= parse_assignment(assignment)
    settings |= {name: value for name, value in given.items() if name in Settings.model_fields and value is not None}
    make_settings(settings)
    return settings


def _training_examples(context: typer.Context) -> tuple[Examples, Examples | None]:
    """Those of DATA, and of any --validation."""
    options, validation = _read_options(context), context.params["validation"]
    examples = read_examples(context.params["data"], options)
    check_several_classes(examples.classes)
    if not validation:
        return examples, None
    return examples, read_examples(
        validation, options, remembered_text_columns=examples.text_columns, known_classes=examples.classes
    )


def _classifier() -> "type[TextClassifier]":
    console.load_tensorflow_quietly()
    from keras_mvn.classifier import TextClassifier

    return TextClassifier


@app.command()
def train(
    context: typer.Context,
    data: Data,
    output: Annotated[Path, Option("--output", "-o", help="The .keras file to write.")],
    model: Annotated[Architecture | None, _setting("model")] = None,
    validation: HeldOut = None,
    vectors: Annotated[str | None, _setting("vectors")] = None,
    epochs: Annotated[int | None, _setting("epochs")] = None,
    seed: Annotated[int | None, _setting("seed")] = None,
    strategy: Annotated[Strategy | None, _setting("strategy")] = None,
    cpu_replicas: Annotated[int | None, _setting("cpu_replicas")] = None,
    log_dir: Annotated[Path | None, _setting("log_dir")] = None,
    config: Config = None,
    assignments: Assignments = None,
    text_columns: TextColumns = None,
    label_column: LabelColumn = None,
    sheet: Sheet = None,
    header: Header = None,
    encoding: Encoding = None,
    separator: Separator = None,
) -> None:
    """Train a classifier on labelled texts."""
    settings = _settings(context)
    writes = is_chief(settings.get("strategy", "auto"))
    if writes:
        storage.check_model_path(output, (data, validation, config))
    settings.setdefault("checkpoint", output.with_name(f".{output.name}.checkpoint"))
    examples, held_out = _training_examples(context)

    classifier = _classifier()(**settings).fit(examples, validation=held_out)
    classifier.save(output)
    print(classifier.report_)
    print(f"Saved {output}." if writes else "The chief worker saves the model.")


@app.command()
def tune(
    context: typer.Context,
    data: Data,
    output: Annotated[Path, Option("--output", "-o", help="The search's folder. A search in it is resumed.")],
    model: Annotated[Architecture | None, _setting("model")] = None,
    trials: Annotated[int | None, Option(help="The most trials in all. Without this or --minutes, 20.")] = None,
    minutes: Annotated[float | None, Option(help="The time for this command, saving the winner included.")] = None,
    algorithm: Annotated[Algorithm, Option(help="How trials are chosen: bayesian, hyperband or random.")] = "bayesian",
    space: Annotated[Path | None, Option(help="A TOML file of the settings to search, and their values.")] = None,
    validation: HeldOut = None,
    vectors: Annotated[str | None, _setting("vectors")] = None,
    epochs: Annotated[int | None, _setting("epochs")] = None,
    seed: Annotated[int | None, _setting("seed")] = None,
    strategy: Annotated[Strategy | None, _setting("strategy")] = None,
    cpu_replicas: Annotated[int | None, _setting("cpu_replicas")] = None,
    log_dir: Annotated[Path | None, _setting("log_dir")] = None,
    config: Config = None,
    assignments: Assignments = None,
    text_columns: TextColumns = None,
    label_column: LabelColumn = None,
    sheet: Sheet = None,
    header: Header = None,
    encoding: Encoding = None,
    separator: Separator = None,
) -> None:
    """Search for better settings, and save the best classifier."""
    plan = SearchPlan(_settings(context), output, trials, minutes, algorithm, space)
    examples, held_out = _training_examples(context)
    identity = plan.check_data(examples, held_out)

    console.load_tensorflow_quietly()
    if run_search(plan, examples, held_out, identity) is None:
        print("The chief saves the best model.")
    else:
        console.print_search(plan.folder)


@app.command()
def predict(
    context: typer.Context,
    model: Model,
    data: Data,
    output: Annotated[
        Path | None, Option("--output", "-o", help="The file to write. Without it, CSV goes to standard output.")
    ] = None,
    top_k: Annotated[int, Option(min=1, help="How many labels to give for each row.")] = 1,
    text_columns: TextColumns = None,
    label_column: LabelColumn = None,
    sheet: Sheet = None,
    header: Header = None,
    encoding: Encoding = None,
    separator: Separator = None,
) -> None:
    """Write each row of DATA with its prediction and confidence."""
    output, options = None if output == Path("-") else output, _read_options(context)
    remembered = storage.read_description(model).text_columns
    table = check_prediction_input(data, output, options, remembered_text_columns=remembered)
    _classifier().load(model).predict_file(table, output, options, top_k)


@app.command()
def evaluate(
    context: typer.Context,
    model: Model,
    data: Data,
    as_json: Annotated[bool, Option("--json", help="Print the scores as JSON.")] = False,
    text_columns: TextColumns = None,
    label_column: LabelColumn = None,
    sheet: Sheet = None,
    header: Header = None,
    encoding: Encoding = None,
    separator: Separator = None,
) -> None:
    """Score a model on labelled texts."""
    description = storage.read_description(model)
    examples = read_examples(
        data,
        _read_options(context),
        remembered_text_columns=description.text_columns,
        known_classes=description.classes,
    )
    evaluation = _classifier().load(model).evaluate(examples)
    if as_json:
        print(json.dumps(dataclasses.asdict(evaluation), ensure_ascii=False))
    else:
        console.print_evaluation(evaluation)


@app.command()
def export(
    model: Model,
    directory: Annotated[Path, Argument(metavar="DIR", help="The folder of numbered versions that the server reads.")],
    top_k: Annotated[int, Option(min=1, help="How many labels the top_k signature gives.")] = DEFAULT_TOP_K,
    int8: Annotated[bool, Option("--int8", help="Store the large tables in a byte for each value.")] = False,
    allow_label_change: Annotated[
        bool, Option("--allow-label-change", help="Go ahead even if the labels differ from the previous version's.")
    ] = False,
) -> None:
    """Write the next version of a model for TF Serving."""
    check_destination(directory, storage.read_description(model).classes, allow_label_change)
    version = _classifier().load(model).export(directory, top_k=top_k, int8=int8, allow_label_change=allow_label_change)
    if version is None:
        print("The chief worker writes the export.")
        return
    serve, query = paste_commands(directory)
    print(f"Exported and checked {version}.\n\nServe it:\n  {serve}\n\nThen, in another terminal:\n  {query}")


def main() -> None:
    console.show_messages()
    # Unwinding, unlike the default action, removes half-written outputs.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app()
    except InputError as error:
        sys.exit(f"Error: {error}")
