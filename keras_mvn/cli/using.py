"""The commands that use a trained model."""

import dataclasses
import json
import logging
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from keras_mvn import storage
from keras_mvn.cli import console, findings
from keras_mvn.cli.options import (
    READING,
    AsJson,
    Data,
    Model,
    Precision,
    also_takes,
    read_beside,
    read_data,
    read_options,
)
from keras_mvn.data import check_prediction_input
from keras_mvn.data.atomic import check_writable
from keras_mvn.data.labels import label_position
from keras_mvn.export import DEFAULT_TOP_K, check_destination, paste_commands
from keras_mvn.inference.abstention import choose_threshold

logger = logging.getLogger(__name__)

WORSE_THAN_BASELINE = 3  # The exit status. 1 is a mistake in the input, and 2 one in the options.


@also_takes(READING)
def predict(
    context: typer.Context,
    model: Model,
    data: Data,
    output: Annotated[
        Path | None, Option("--output", "-o", help="The file to write. Without it, CSV goes to standard output.")
    ] = None,
    top_k: Annotated[int, Option(min=1, help="How many labels to give for each row.")] = 1,
    precision: Precision = None,
) -> None:
    """Write each row of DATA with its prediction and confidence."""
    output, options = None if output == Path("-") else output, read_options(context)
    remembered = _described(model, precision).text_columns
    table = check_prediction_input(data, output, options, remembered_text_columns=remembered)
    console.classifier_class().load(model).predict_file(table, output, options, top_k, precision)


@also_takes(READING)
def evaluate(
    context: typer.Context,
    model: Model,
    data: Data,
    as_json: AsJson = False,
    report: Annotated[Path | None, Option(help="An HTML file to write, with curves and the worst errors.")] = None,
    baseline: Annotated[Path | None, Option(help="A model to compare with. Exits with 3 if MODEL is worse.")] = None,
    precision: Precision = None,
    views: Annotated[str | None, Option(help="Also score each view alone, by naive Bayes fitted to this data.")] = None,
) -> None:
    """Score a model on labelled texts."""
    description = _described(model, precision)
    if baseline:
        storage.read_description(baseline)
    if report:
        check_writable(report, (model, data, baseline, views))
    examples, fitted_to = read_data(context, description), read_beside(context, "views", description)

    classifier = console.classifier_class().load(model)
    other = classifier.load(baseline) if baseline else None
    evaluation = classifier.evaluate(examples, precision=precision, baseline=other, report=report)
    view_scores = classifier.score_views(fitted_to, examples) if fitted_to else None
    if as_json:
        print(json.dumps({**dataclasses.asdict(evaluation), "views": view_scores}, ensure_ascii=False))
    else:
        findings.print_evaluation(evaluation, description.report.multi_label, view_scores)
    if evaluation.baseline and evaluation.baseline.worse:
        logger.error("%s is significantly worse than %s.", model, baseline)
        raise typer.Exit(WORSE_THAN_BASELINE)


def explain(
    model: Model,
    texts: Annotated[list[str], Argument(metavar="TEXT...", help="The texts themselves, each in quotes.")],
    label: Annotated[str | None, Option(help="The label to explain. By default, each text's likeliest.")] = None,
    as_json: AsJson = False,
    html: Annotated[Path | None, Option(help="An HTML file to write.")] = None,
) -> None:
    """Show how each word speaks for or against a text's label."""
    classes = storage.read_description(model).classes
    if label is not None:
        label_position(label, classes)
    if html:
        check_writable(html, [model])
    # An argument that is not valid UTF-8 could not be printed again.
    texts = [text.encode(errors="replace").decode() for text in texts]
    explanations = console.classifier_class().load(model).explain(texts, label)
    if html:
        explanations.save_html(html)
    if as_json:
        print(json.dumps(list(map(dataclasses.asdict, explanations)), ensure_ascii=False))
    else:
        findings.print_explanations(explanations)


def export(
    model: Model,
    directory: Annotated[Path, Argument(metavar="DIR", help="The folder of numbered versions that the server reads.")],
    top_k: Annotated[int, Option(min=1, help="How many labels the top_k signature gives.")] = DEFAULT_TOP_K,
    precision: Precision = None,
    int8: Annotated[bool, Option("--int8", help="Store the large tables in a byte for each value.")] = False,
    allow_label_change: Annotated[
        bool, Option("--allow-label-change", help="Go ahead even if the labels differ from the previous version's.")
    ] = False,
) -> None:
    """Write the next version of a model for TF Serving."""
    check_destination(directory, _described(model, precision).classes, allow_label_change)
    classifier = console.classifier_class().load(model)
    version = classifier.export(
        directory, top_k=top_k, int8=int8, allow_label_change=allow_label_change, precision=precision
    )
    if version is None:
        print("The chief worker writes the export.")
        return
    serve, query = paste_commands(directory)
    print(f"Exported and checked {version}.\n\nServe it:\n  {serve}\n\nThen, in another terminal:\n  {query}")


def _described(model: Path, precision: float | None) -> storage.Description:
    """Also says what `precision` will cost, or refuses it."""
    description = storage.read_description(model)
    if precision is not None:
        logger.info("%s", choose_threshold(description.report, precision, len(description.labels)))
    return description
