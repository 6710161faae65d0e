"""The files that a pattern or a folder stands for."""

import glob
from pathlib import Path

SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx"}


def is_pattern(source: str | Path) -> bool:
    """Whether `source` has wildcards. A file that has the literal name wins over them."""
    return glob.has_magic(str(source)) and not Path(source).exists()


def matching_paths(pattern: str | Path) -> list[Path]:
    """The files and folders that match, sorted."""
    # The quotes that stop the shell from expanding the wildcards stop it from expanding ~ too.
    pattern = Path(pattern).expanduser() if str(pattern).startswith("~/") else pattern
    return sorted(set(map(Path, glob.glob(str(pattern), recursive=True))))  # noqa: PTH207 (Path.glob matches hidden files)


def files_in(folder: Path) -> list[Path]:
    """The files at any depth, sorted and relative to `folder`, without hidden ones and those that desktops add."""
    paths = [path for child in folder.iterdir() for path in (child.rglob("*") if child.is_dir() else [child])]
    files = sorted(path.relative_to(folder) for path in paths if path.is_file())
    return [file for file in files if not any(p.startswith(".") or p.lower() in SYSTEM_FILES for p in file.parts)]


def files_behind(source: str | Path) -> list[Path]:
    """The files that reading a path or a pattern would open."""
    if Path(source).is_dir():
        return [source / file for file in files_in(Path(source))]
    return matching_paths(source) if is_pattern(source) else [Path(source)]
