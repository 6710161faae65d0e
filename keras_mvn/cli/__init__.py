"""The `keras-mvn` command. Each one checks its input before any slow import, and then calls the Python API."""

import signal
import sys
from typing import Annotated

import typer

from keras_mvn import tensorflow_import
from keras_mvn.cli import console, making, serving, suggesting, using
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
    suggesting.suggest,
    making.calibrate,
    making.audit,
    making.tune,
    making.distill,
    using.export,
    serving.serve,
):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"keras-mvn {version('keras-mvn')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    console.show_messages()
    tensorflow_import.before_import.append(console.load_tensorflow_quietly)
    # Unwinding, unlike the default action, removes half-written outputs.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:  # Under nohup, SIGHUP stays ignored.
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        app()
    except InputError as error:
        sys.exit(f"Error: {error}")
