"""The commands that train. Each imports its workflow itself, so that the other commands start sooner."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from keras_mvn import storage
from keras_mvn.cli import console
from keras_mvn.cli.options import (
    DATES,
    GROUPS,
    READING,
    SETTINGS,
    Data,
    HeldOut,
    Model,
    NewModel,
    SeveralData,
    also_takes,
    given_settings,
    read_beside,
    read_data,
    read_options,
)
from keras_mvn.cluster import is_chief
from keras_mvn.config import Algorithm, check_same_structure, make_settings
from keras_mvn.data import Examples, Table, check_prediction_input
from keras_mvn.data.atomic import check_writable
from keras_mvn.data.columns import choose_text_columns
from keras_mvn.data.label_names import NoExamples, as_label_names
from keras_mvn.data.labels import check_several_classes
from keras_mvn.data.writers import writer_for
from keras_mvn.errors import InputError

Unlabelled = Annotated[str | None, Option(help="More texts to learn from, which a model labels.")]


@also_takes(SETTINGS, READING, GROUPS, DATES)
def train(
    context: typer.Context,
    output: NewModel,
    data: SeveralData = None,  # type: ignore[assignment]
    validation: HeldOut = None,
    start: Annotated[Path | None, Option("--from", metavar="MODEL", help="Go on from this model's weights.")] = None,
    unlabelled: Unlabelled = None,
    labels: Annotated[
        Path | None,
        Option(metavar="FILE", help="A label a line, or name and description columns. DATA is then optional."),
    ] = None,
) -> None:
    """Train a classifier on labelled texts, or from the names of its labels."""
    from keras_mvn.cli import findings

    if start and unlabelled:
        raise InputError("--unlabelled trains a new model, so it cannot be combined with --from. Use `distill`.")
    if start and labels:
        raise InputError("--labels trains a new model, so it cannot be combined with --from. Give all rows as DATA.")
    if not (data or labels):
        raise InputError("Give DATA, a file of labelled texts, or --labels with a file of the labels' names.")
    settings = _settings_for(context, output, data, validation, unlabelled, labels)
    earlier, names = storage.read_description(start) if start else None, as_label_names(labels) if labels else None
    examples = read_data(context, earlier or names) if data else NoExamples()
    held_out, more = read_beside(context, "validation", examples), _unlabelled_table(context, "unlabelled", examples)
    if data:
        findings.say_classes(examples)
    elif more and more.has_header:
        examples = NoExamples(more.default_text_columns)
    if start and earlier:
        check_same_structure(earlier.settings, make_settings(earlier.settings | settings).of_model())
        classifier = (
            console.classifier_class().load(start).set_params(**settings).fit_more(examples, validation=held_out)
        )
    else:
        if not names:
            check_several_classes(examples.classes)
        classifier = console.classifier_class()(**settings).fit(
            examples, validation=held_out, unlabelled=more, label_names=names
        )
    classifier.save(output)
    print(classifier.report_)
    if is_chief(settings.get("strategy", "auto")):
        findings.print_efforts(output, names if names and not data else examples)
    _print_saved(output, settings)


@also_takes(READING)
def calibrate(
    context: typer.Context,
    model: Model,
    data: Data,
    output: Annotated[Path, Option("--output", "-o", help="The .keras file to write. It may be MODEL itself.")],
    out_of_scope: Annotated[str | None, Option(help="Texts that belong to no class, and should be unknown.")] = None,
) -> None:
    """Set a model's calibration, gate and thresholds from fresh labelled texts, without training."""
    from keras_mvn.cli import findings

    storage.check_model_path(output, (data, out_of_scope))
    examples = read_data(context, storage.read_description(model))
    outside = _unlabelled_table(context, "out_of_scope", examples)
    classifier = console.classifier_class().load(model).calibrate(examples, out_of_scope=outside)
    classifier.save(output)
    print(classifier.report_)
    findings.print_efforts(output, examples)
    print(f"Saved {output}.")


@also_takes(SETTINGS, READING, GROUPS)
def audit(
    context: typer.Context,
    data: Data,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A file for the suspect labels, most suspect first.")
    ] = None,
    test: Annotated[str | None, Option(help="Labelled data that should share no text with DATA.")] = None,
) -> None:
    """Find duplicates, conflicting labels, tiny classes, cut texts and likely label errors."""
    from keras_mvn.cli import findings
    from keras_mvn.workflows import auditing

    settings = given_settings(context)
    if output:
        check_writable(output, (data, test, context.params["config"]))
        writer_for(output)
    examples = read_data(context)
    check_several_classes(examples.classes)
    other = read_beside(context, "test", examples)
    found = auditing.audit(examples, test=other, classifier=console.classifier_class()(**settings))
    findings.print_audit(found, examples)
    if output:
        found.write_suspects(output)
        print(f"Wrote the suspects to {output}.")


@also_takes(SETTINGS, READING, GROUPS, DATES)
def tune(
    context: typer.Context,
    data: Data,
    output: Annotated[Path, Option("--output", "-o", help="The search's folder. A search in it is resumed.")],
    trials: Annotated[int | None, Option(help="The most trials in all. Without this or --minutes, 20.")] = None,
    minutes: Annotated[float | None, Option(help="The time for this command, saving the winner included.")] = None,
    algorithm: Annotated[Algorithm, Option(help="How trials are chosen: bayesian, hyperband or random.")] = "bayesian",
    space: Annotated[Path | None, Option(help="A TOML file of the settings to search, and their values.")] = None,
    validation: HeldOut = None,
) -> None:
    """Search for better settings, and save the best classifier."""
    from keras_mvn.cli import findings
    from keras_mvn.workflows.search import SearchPlan, run_search

    plan = SearchPlan(given_settings(context), output, trials, minutes, algorithm, space)
    examples = read_data(context)
    held_out = read_beside(context, "validation", examples)
    identity = plan.check_data(examples, held_out)

    if run_search(plan, examples, held_out, identity, console.classifier_class()) is None:
        print("The chief saves the best model.")
    else:
        findings.print_search(plan.folder)


@also_takes(SETTINGS, READING, GROUPS, DATES)
def distill(
    context: typer.Context,
    teacher: Annotated[Path, Argument(metavar="TEACHER", help="Any model. It answers at full effort.")],
    data: Data,
    output: NewModel,
    unlabelled: Unlabelled = None,
    copies: Annotated[int | None, Option(min=0, help="Altered copies of each text. By default up to 4.")] = None,
    cache: Annotated[Path | None, Option(help="The folder for the teacher's answers.")] = None,
    validation: HeldOut = None,
) -> None:
    """Train a fast classifier on a teacher's answers."""
    from keras_mvn.workflows import distillation

    settings = _settings_for(context, output, teacher, data, unlabelled, validation)
    examples = read_data(context, storage.read_description(teacher))
    held_out, more = read_beside(context, "validation", examples), _unlabelled_table(context, "unlabelled", examples)

    kind = console.classifier_class()
    result = distillation.distill(
        kind.load(teacher),
        examples,
        unlabelled=more,
        validation=held_out,
        student=kind(**settings),
        copies=copies,
    )
    result.student.save(output)
    print(result)
    _print_saved(output, settings)


def _settings_for(context: typer.Context, output: Path, *inputs: Any) -> dict[str, Any]:
    """Checks the paths of the model and of the checkpoint, which by default is beside it."""
    settings = {"checkpoint": output.with_name(f".{output.name}.checkpoint"), **given_settings(context)}
    if is_chief(settings.get("strategy", "auto")):
        storage.check_model_path(output, (*inputs, context.params["config"]))
        check_writable(settings["checkpoint"], (output, *inputs, context.params["config"]))
    return settings


def _unlabelled_table(context: typer.Context, option: str, examples: Examples) -> Table | None:
    """The file that an option names. Its text is in the labelled data's columns, unless options say otherwise."""
    if not (source := context.params[option]):
        return None
    options = read_options(context)
    table = check_prediction_input(source, None, options, remembered_text_columns=examples.text_columns)
    positions = choose_text_columns(table, options.text_columns, None, examples.text_columns)
    return replace(table, default_text_columns=[table.header[position] for position in positions])


def _print_saved(output: Path, settings: dict[str, Any]) -> None:
    print(f"Saved {output}." if is_chief(settings.get("strategy", "auto")) else "The chief worker saves the model.")
