"""The command that says which rows to label next."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from keras_mvn.cli.options import READING, Data, Model, also_takes, read_options
from keras_mvn.fitted import FittedClassifier
from keras_mvn.workflows import suggesting


@also_takes(READING)
def suggest(
    context: typer.Context,
    model: Model,
    data: Data,
    output: Annotated[Path, Option("--output", "-o", help="The sheet to write, such as next.xlsx.")],
    rows: Annotated[int, Option(min=1, help="How many rows to pick.")] = suggesting.DEFAULT_ROWS,
    seed: Annotated[int, Option(min=0, help="Decides which rows are drawn at random.")] = 0,
) -> None:
    """Write the rows of DATA that are most worth labelling next."""
    picked = suggesting.suggest(FittedClassifier.load(model), data, output, read_options(context), rows=rows, seed=seed)
    print(
        f"Wrote {len(picked):,} rows to {output}, {sum(row.is_random for row in picked):,} of them drawn at random. "
        "Fill in `label`, then give the sheet to `train` beside the earlier ones."
    )
