"""The numbered folders that a server watches."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from keras_mvn.data.atomic import full_disk_reported
from keras_mvn.errors import InputError
from keras_mvn.export.labels import label_names, read_labels


def check_destination(directory: str | Path, labels: Iterable[Any], allow_label_change: bool = False) -> None:
    """Refuses, before any slow work, a folder that cannot take a new version with these labels. Creates nothing."""
    directory = Path(directory)
    if directory.parts and directory.parts[0].endswith(":"):
        raise InputError("An export needs a local folder, not a URL. Export to one, then copy the version over.")
    try:
        nearest = next(path for path in (directory, *directory.parents) if path.exists() or path.is_symlink())
        if not nearest.is_dir():
            raise InputError(f"{nearest} is not a folder. Name a folder to hold the numbered versions.")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"Cannot write in {nearest}: it is read-only. Choose another place.")
        if (directory / "saved_model.pb").exists():
            raise InputError(f"{directory} is itself an export. Name the folder that holds the numbered versions.")
        _next_version(directory, label_names(labels), allow_label_change)
    except OSError as error:
        raise _cannot_write(directory, error) from error


def publish(export: Path, directory: Path, labels: list[str], allow_label_change: bool) -> Path:
    """Makes a copy of `export` the next version, in one step."""
    staged = directory / f".partial-{secrets.token_hex(6)}"  # A server ignores names that are not numbers.
    try:
        with full_disk_reported(directory):
            _copy_durably(export, staged)
            while True:
                version = _next_version(directory, labels, allow_label_change)
                try:
                    return staged.rename(version)
                except OSError as error:
                    if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):  # Else another export took the number.
                        raise
    except OSError as error:
        raise _cannot_write(directory, error) from error
    finally:
        shutil.rmtree(staged, ignore_errors=True)


def _next_version(directory: Path, labels: list[str], allow_label_change: bool) -> Path:
    entries = directory.iterdir() if directory.exists() else ()
    versions = {int(entry.name): entry for entry in entries if entry.name.isascii() and entry.name.isdigit()}
    latest = max(versions, default=0)
    if versions and not allow_label_change and (previous := read_labels(versions[latest])) != labels:
        raise InputError(
            f"{_describe_change(versions[latest], previous, labels)}, so `probabilities` could shift under running "
            "clients. Pass --allow-label-change (`allow_label_change=True`) to go ahead, or export to another folder."
        )
    return directory / str(latest + 1)


def _describe_change(version: Path, previous: list[str] | None, labels: list[str]) -> str:
    if previous is None:
        return f"{version} has no label list to compare with"
    changes = [
        f"{verb} {', '.join(map(repr, sorted(names)[:5]))}{' and more' if len(names) > 5 else ''}"
        for verb, names in (("adds", set(labels) - set(previous)), ("drops", set(previous) - set(labels)))
        if names
    ]
    return f"The labels differ from those of {version} (this model {'; '.join(changes) or 'has another order'})"


def _copy_durably(source: Path, target: Path) -> None:
    """Unlike `copytree`, this follows the umask, keeps an error's number, and is on the disk when it returns."""
    target.mkdir(parents=True)
    for entry in source.iterdir():
        if entry.is_dir():
            _copy_durably(entry, target / entry.name)
        else:
            with shutil.copyfile(entry, target / entry.name).open("rb") as file:
                os.fsync(file.fileno())


def _cannot_write(directory: Path, error: OSError) -> InputError:
    return InputError(f"Cannot write in {directory}: {error.strerror}. Choose another place.")
