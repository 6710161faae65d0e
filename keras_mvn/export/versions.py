"""Where an export goes: the numbered folders that TF Serving watches, or one ONNX folder."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from keras_mvn.data.atomic import check_reachable, full_disk_reported
from keras_mvn.errors import InputError
from keras_mvn.export.labels import label_names, read_labels
from keras_mvn.export.onnx_folder import earlier_labels

ExportFormat = Literal["saved-model", "onnx"]


def check_destination(
    directory: str | Path, labels: Iterable[Any], allow_label_change: bool = False, format: ExportFormat = "saved-model"
) -> None:
    """Refuses, before any slow work, a folder that cannot take an export with these labels. Creates nothing."""
    directory = Path(directory)
    if directory.parts and directory.parts[0].endswith(":"):
        raise InputError("An export needs a local folder, not a URL. Export to one, then copy the version over.")
    try:
        check_reachable(directory)
        nearest = next(path for path in (directory, *directory.parents) if path.exists() or path.is_symlink())
        if not nearest.is_dir():
            raise InputError(f"{nearest} is not a folder. Name a folder to hold the export.")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"Cannot write in {nearest}: it is read-only. Choose another place.")
        names = label_names(labels)
        if format == "onnx":
            if directory.resolve() == Path.cwd():
                raise InputError("An ONNX export replaces its whole folder. Name one other than the current one.")
            if (previous := earlier_labels(directory)) is not None and not allow_label_change:
                _check_same_labels(directory, previous, names)
            return
        if (directory / "saved_model.pb").exists():
            raise InputError(f"{directory} is itself an export. Name the folder that holds the numbered versions.")
        _next_version(directory, names, allow_label_change)
    except OSError as error:
        raise _cannot_write(directory, error) from error


def publish(export: Path, directory: Path, labels: list[str], allow_label_change: bool) -> Path:
    """Makes a copy of `export` the next version, in one step."""
    with _staged(export, directory) as staged:  # A server ignores names that are not numbers.
        while True:
            version = _next_version(directory, labels, allow_label_change)
            try:
                return staged.rename(version)
            except OSError as error:
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):  # Else another export took the number.
                    raise


def replace_folder(export: Path, directory: Path) -> Path:
    """Makes `directory` a copy of `export`. An earlier export there is removed only once the new one is in place."""
    target = directory.resolve()
    with _staged(export, target.parent) as staged:
        earlier = staged.with_name("earlier")
        try:
            if target.exists():
                earlier_labels(target)  # Refuses files that arrived while the export was made.
                target.rename(earlier)
            staged.rename(target)
        finally:
            if earlier.exists() and not target.exists():
                earlier.rename(target)
    return directory


@contextmanager
def _staged(export: Path, directory: Path) -> Iterator[Path]:
    """Yields a copy of `export`, in a folder inside `directory` that only its owner can open."""
    try:
        with full_disk_reported(directory):
            directory.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".partial-", dir=directory) as private:
                _copy_durably(export, Path(private, "export"))
                yield Path(private, "export")
    except OSError as error:
        raise _cannot_write(directory, error) from error


def _next_version(directory: Path, labels: list[str], allow_label_change: bool) -> Path:
    entries = directory.iterdir() if directory.exists() else ()
    versions = {int(entry.name): entry for entry in entries if entry.name.isascii() and entry.name.isdigit()}
    latest = max(versions, default=0)
    if versions and not allow_label_change:
        _check_same_labels(versions[latest], read_labels(versions[latest]), labels)
    return directory / str(latest + 1)


def _check_same_labels(export: Path, previous: list[str] | None, labels: list[str]) -> None:
    if previous != labels:
        raise InputError(
            f"{_describe_change(export, previous, labels)}, so `probabilities` could shift under running "
            "clients. Pass --allow-label-change (`allow_label_change=True`) to go ahead, or export to another folder."
        )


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
