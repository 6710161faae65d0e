"""The commands that use a trained model."""

import dataclasses
import json
import logging
import shlex
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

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
from keras_mvn.data.atomic import check_writable
from keras_mvn.export import DEFAULT_TOP_K, ExportFormat, check_destination, paste_commands
from keras_mvn.fitted import FittedClassifier
from keras_mvn.runtime import Effort
from keras_mvn.storage import OpenModel, open_model

logger = logging.getLogger(__name__)

WORSE_THAN_BASELINE = 3  # The exit status. 1 is a mistake in the input, and 2 one in the options.

MinConfidence = Annotated[float | None, Option(min=0, max=1, help="Abstain below this confidence.")]
RejectUnknown = Annotated[
    bool, Option("--reject-unknown", help="Abstain on texts unlike the training texts. --precision implies it.")
]
EffortOption = Annotated[
    Effort | None,
    Option(help="Which texts the encoder stage reads: none, the unsure ones, or all. By default, the model decides."),
]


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
    min_confidence: MinConfidence = None,
    reject_unknown: RejectUnknown = False,
    effort: EffortOption = None,
) -> None:
    """Write each row of DATA with its prediction and confidence."""
    output, options = None if output == Path("-") else output, read_options(context)
    classifier = FittedClassifier.of(_opened(model, precision, effort))
    classifier.predict_file(
        data,
        output,
        options,
        top_k,
        precision,
        min_confidence=min_confidence,
        reject_unknown=reject_unknown,
        effort=effort,
    )


@also_takes(READING)
def evaluate(
    context: typer.Context,
    model: Model,
    data: Data,
    as_json: AsJson = False,
    report: Annotated[Path | None, Option(help="An HTML file to write, with curves and the worst errors.")] = None,
    baseline: Annotated[Path | None, Option(help="A model to compare with. Exits with 3 if MODEL is worse.")] = None,
    precision: Precision = None,
    min_confidence: MinConfidence = None,
    reject_unknown: RejectUnknown = False,
    effort: EffortOption = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Also score each value of this column, or each month of a date.")
    ] = None,
    views: Annotated[str | None, Option(help="Also score each view alone, by naive Bayes fitted to this data.")] = None,
) -> None:
    """Score a model on labelled texts."""
    opened = _opened(model, precision, effort)
    description, other = opened.description, FittedClassifier.load(baseline) if baseline else None
    if report:
        check_writable(report, (model, data, baseline, views))
    examples, fitted_to = read_data(context, description), read_beside(context, "views", description)

    classifier = FittedClassifier.of(opened)
    evaluation = classifier.evaluate(
        examples,
        precision=precision,
        min_confidence=min_confidence,
        reject_unknown=reject_unknown,
        baseline=other,
        report=report,
        by=by,
        effort=effort,
    )
    view_scores = classifier.score_views(fitted_to, examples) if fitted_to else None
    if as_json:
        print(json.dumps({**dataclasses.asdict(evaluation), "views": view_scores}, ensure_ascii=False))
    else:
        from keras_mvn.cli.printing import print_evaluation

        print_evaluation(evaluation, description.report.multi_label, view_scores)
    if evaluation.baseline and evaluation.baseline.worse:
        logger.error("%s is significantly worse than %s.", model, baseline)
        raise typer.Exit(WORSE_THAN_BASELINE)


def explain(
    model: Model,
    texts: Annotated[list[str], Argument(metavar="TEXT...", help="The texts themselves, each in quotes.")],
    label: Annotated[str | None, Option(help="The label to explain. By default, each text's likeliest.")] = None,
    as_json: AsJson = False,
    html: Annotated[Path | None, Option(help="An HTML file to write.")] = None,
    attention: Annotated[bool, Option("--attention", help="Also print where each view and head looks.")] = False,
    effort: EffortOption = None,
) -> None:
    """Show how each word speaks for or against a text's label."""
    classifier = FittedClassifier.load(model)
    if html:
        check_writable(html, [model])
    # An argument that is not valid UTF-8 could not be printed again.
    texts = [text.encode(errors="replace").decode() for text in texts]
    explanations = classifier.explain(texts, label, effort=effort)
    if html:
        explanations.save_html(html)
    if as_json:
        print(json.dumps(list(map(dataclasses.asdict, explanations)), ensure_ascii=False))
    else:
        from keras_mvn.cli.printing import print_explanations

        print_explanations(explanations, attention)


def export(
    model: Model,
    directory: Annotated[Path, Argument(metavar="DIR", help="TF Serving's folder of versions, or the ONNX folder.")],
    format: Annotated[ExportFormat, Option(help="For TF Serving, or for onnxruntime alone.")] = "saved-model",
    top_k: Annotated[int, Option(min=1, help="How many labels the top_k signature gives.")] = DEFAULT_TOP_K,
    precision: Precision = None,
    min_confidence: MinConfidence = None,
    reject_unknown: RejectUnknown = False,
    effort: EffortOption = None,
    int8: Annotated[bool, Option("--int8", help="Store the large tables in a byte for each value.")] = False,
    allow_label_change: Annotated[
        bool, Option("--allow-label-change", help="Go ahead even if the labels differ from the previous version's.")
    ] = False,
) -> None:
    """Write the next version of a model for TF Serving, or a folder for onnxruntime."""
    classifier = FittedClassifier.of(_opened(model, precision, effort))
    check_destination(directory, classifier.classes_, allow_label_change, format)
    version = classifier.export(
        directory,
        format=format,
        top_k=top_k,
        int8=int8,
        allow_label_change=allow_label_change,
        precision=precision,
        min_confidence=min_confidence,
        reject_unknown=reject_unknown,
        effort=effort,
    )
    if version is None:
        print("The chief worker writes the export.")
    elif format == "onnx":
        requirements, example = (shlex.quote(str(version / name)) for name in ("requirements.txt", "example.py"))
        print(f"Exported and checked {version}.\n\nTry it:\n  pip install -r {requirements}\n  python {example}")
    else:
        serve, query = paste_commands(directory)
        print(f"Exported and checked {version}.\n\nServe it:\n  {serve}\n\nThen, in another terminal:\n  {query}")


def _opened(path: Path, precision: float | None, effort: Effort | None) -> OpenModel:
    """Also says how many texts `precision` will leave unanswered, or refuses it."""
    model = open_model(path)
    if precision is not None:
        logger.info("%s", model.threshold_for(precision, effort))
    return model
