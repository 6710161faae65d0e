"""What a user can say about a file that is ambiguous."""

import codecs
from dataclasses import dataclass

from keras_mvn.errors import InputError


@dataclass(frozen=True)
class ReadOptions:
    """Whatever is left out is found from the file. Columns and sheets are names or 1-based positions.

    `separator` is one character, `tab`, or `none` for a file with one text a line. `label_separator` stands
    between the labels of a cell that has several. With `group_column` or `date_column`, training holds out whole
    groups or the latest rows.
    """

    text_columns: tuple[str, ...] = ()
    label_column: str | None = None
    sheet: str | None = None
    header: bool | None = None
    encoding: str | None = None
    separator: str | None = None
    label_separator: str | None = None
    group_column: str | None = None
    date_column: str | None = None

    def __post_init__(self) -> None:
        if self.label_separator == "":
            raise InputError("--label-separator is empty. Give what stands between a cell's labels, such as ';'.")
        if self.group_column and self.date_column:
            raise InputError("A split follows either --group-column or --date-column. Give one of them.")
        if self.separator in ("tab", "\\t"):
            object.__setattr__(self, "separator", "\t")
        if self.separator not in (None, "none") and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise InputError(f"--separator takes one character, 'tab' or 'none', got {self.separator!r}.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"--encoding {self.encoding} is unknown. Use a name such as utf-8 or cp1252.") from None
