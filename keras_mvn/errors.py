"""The error for mistakes that a user can put right."""

import importlib
from types import ModuleType


class InputError(ValueError):
    """Bad data, a bad path or a bad setting. The command line prints its message and nothing else."""


def import_extra(module: str, extra: str, purpose: str, how: str = "") -> ModuleType:
    """Imports an optional `module`, or raises an `InputError` that says which `extra` this `purpose` needs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        how = how or f"reinstall with `pip install '.[{extra}]'`"
        raise InputError(f"{purpose} needs the `{extra}` extra: {how}.") from error
