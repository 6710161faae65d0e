"""File names with wildcards."""

import glob
from pathlib import Path


def is_pattern(source: str | Path) -> bool:
    """A file that has the literal name wins over the wildcards in it."""
    return glob.has_magic(str(source)) and not Path(source).exists()


def matching_paths(source: str | Path) -> list[Path]:
    """The sorted matches of a pattern, or else the path itself."""
    if not is_pattern(source):
        return [Path(source)]
    # The quotes that keep the shell off the wildcards keep it off ~ too. Path.glob would match hidden files.
    pattern = Path(source).expanduser() if str(source).startswith("~/") else source
    return sorted(set(map(Path, glob.glob(str(pattern), recursive=True))))  # noqa: PTH207
