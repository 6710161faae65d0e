"""Outputs that appear whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from keras_mvn.data.patterns import matching_paths
from keras_mvn.errors import InputError


def check_writable(path: str | Path, inputs: Iterable[str | Path | None] = ()) -> None:
    """Refuses, before any slow work, an output that cannot be written or would replace one of `inputs`."""
    _create_beside(path).unlink()
    names = ["/dev/stdin" if str(source) == "-" else source for source in inputs if source]
    sources = (match for name in names for match in matching_paths(name))
    if Path(path).exists() and any(source.exists() and source.samefile(path) for source in sources):
        raise InputError(f"{path} is also an input and would be replaced. Choose another output name.")


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """Yields an empty file with the same suffix, which replaces `path` only if the block succeeds."""
    target = Path(path).resolve()  # Write through a symbolic link instead of replacing it.
    temporary = _create_beside(path)
    try:
        with full_disk_reported(path):
            if target.exists():
                shutil.copymode(target, temporary)
            yield temporary
            with temporary.open("rb") as file:
                os.fsync(file.fileno())
            temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def full_disk_reported(name: str | Path) -> Iterator[None]:
    """Turns a full disk or quota into one message."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise InputError(f"Cannot write {name}: the disk is full. Free some space or write elsewhere.") from error


def _create_beside(path: str | Path) -> Path:
    try:
        target = Path(path).resolve()
        if target.exists() and not target.is_file():
            raise InputError(f"{path} is a {'folder' if target.is_dir() else 'device or pipe'}. Name a file to write.")
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError(f"Cannot write {path}: it is read-only. Choose another output name.")
        if not target.parent.is_dir():
            raise InputError(f"Cannot write {path}: the folder {target.parent} does not exist. Create it first.")
        temporary = target.with_name(f".partial-{secrets.token_hex(6)}{''.join(Path(path).suffixes[-2:])}")
        temporary.touch(exist_ok=False)  # Unlike mkstemp, this follows the umask.
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error
    return temporary
