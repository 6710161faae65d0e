"""The `keras-mvn` command. Each one checks its input, and only then loads TensorFlow and calls the Python API."""

import signal
import sys

import typer

from keras_mvn.cli import console, making, using
from keras_mvn.errors import InputError

app = typer.Typer(
    help="Turn a file of labelled texts into a fast, accurate classifier.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    making.train,
    using.predict,
    using.evaluate,
    using.explain,
    making.audit,
    making.tune,
    making.distill,
    using.export,
):
    app.command()(command)


def main() -> None:
    console.show_messages()
    # Unwinding, unlike the default action, removes half-written outputs.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app()
    except InputError as error:
        sys.exit(f"Error: {error}")
