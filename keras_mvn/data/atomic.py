"""Outputs that appear whole or not at all, and never in the place of an input."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from keras_mvn.data.patterns import files_behind
from keras_mvn.errors import InputError


def check_reachable(path: Path) -> None:
    """Raises the `OSError` that `Path.exists` hides, such as for a name that is too long. The path need not exist."""
    with suppress(FileNotFoundError, NotADirectoryError):
        path.lstat()


def check_writable(path: str | Path, inputs: Iterable[Any] = ()) -> None:
    """Refuses, before any slow work, an output that cannot be written or would replace an input.

    Args:
        path: The file to be written.
        inputs: Paths of files or folders, patterns, "-", tables, examples, or lists of those. A path need not exist
            yet, so another output of the same run may be given too. Anything else, such as None, is passed over.
    """
    with _folder_beside(path):
        pass
    target = Path(path).resolve()
    exists = target.exists()
    for file in _input_files(inputs):
        if file.samefile(target) if exists and file.exists() else file.resolve() == target:
            raise InputError(f"{path} is also an input and would be replaced. Choose another output name.")


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """Yields an empty file with the same name, which replaces `path` only if the block succeeds.

    The file lies in a folder that only its owner can open, so a killed process leaves nothing for others to read.
    """
    target = Path(path).resolve()  # Write through a symbolic link instead of replacing it.
    with _folder_beside(path) as folder, full_disk_reported(path):
        temporary = Path(folder, Path(path).name)
        temporary.touch()
        yield temporary
        if target.exists():
            shutil.copymode(target, temporary)
        with temporary.open("rb") as file:
            os.fsync(file.fileno())
        temporary.replace(target)


@contextmanager
def full_disk_reported(name: str | Path) -> Iterator[None]:
    """Turns a full disk or quota into an `InputError` that says `name` could not be written."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise InputError(f"Cannot write {name}: the disk is full. Free some space or write elsewhere.") from error


def _input_files(inputs: Iterable[Any]) -> Iterator[Path]:
    for source in inputs:
        if isinstance(source, str | os.PathLike):
            yield from files_behind("/dev/stdin" if str(source) == "-" else os.fspath(source))
        else:
            yield from _input_files(source if isinstance(source, list | tuple) else getattr(source, "sources", ()))


def _folder_beside(path: str | Path) -> tempfile.TemporaryDirectory[str]:
    try:
        target = Path(path).resolve()
        check_reachable(target)
        if target.exists() and not target.is_file():
            raise InputError(f"{path} is a {'folder' if target.is_dir() else 'device or pipe'}. Name a file to write.")
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError(f"Cannot write {path}: it is read-only. Choose another output name.")
        if not target.parent.is_dir():
            raise InputError(f"Cannot write {path}: the folder {target.parent} does not exist. Create it first.")
        return tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error
