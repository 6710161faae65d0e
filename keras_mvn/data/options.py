"""What a user can say about a file that is ambiguous."""

import codecs
from dataclasses import dataclass

from keras_mvn.errors import InputError


@dataclass(frozen=True)
class ReadOptions:
    """Whatever is left out is found from the file. Columns and sheets are names or 1-based positions.

    `separator` is one character, `tab`, or `none` for a file with one text a line.
    """

    text_columns: tuple[str, ...] = ()
    label_column: str | None = None
    sheet: str | None = None
    header: bool | None = None
    encoding: str | None = None
    separator: str | None = None

    def __post_init__(self) -> None:
        if self.separator in ("tab", "\\t"):
            object.__setattr__(self, "separator", "\t")
        if self.separator not in (None, "none") and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise InputError(f"--separator takes one character, 'tab' or 'none', got {self.separator!r}.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"--encoding {self.encoding} is unknown. Use a name such as utf-8 or cp1252.") from None
