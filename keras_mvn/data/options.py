"""What a user can say about a file that is ambiguous."""

import codecs
from dataclasses import dataclass

from keras_mvn.errors import InputError


@dataclass(frozen=True)
class ReadOptions:
    """Whatever is left out is found from the file. Columns and sheets are names or 1-based positions.

    Attributes:
        text_columns: The columns that are joined into the text.
        label_column: The column of labels, or a tuple of columns that a text's labels are spread over.
        sheet: The sheet of a workbook.
        header: Whether a row names the columns.
        encoding: The file's encoding, such as `cp1252`.
        separator: One character, `tab`, or `none` for a file with one text a line.
        label_separator: What stands between the labels of a cell that has several.
        group_column: Training holds out the rows that share a value in this column together.
        date_column: Training holds out the rows that are latest in this column.
        quote: The character around cells, or `none` where quotes are part of the texts.
        whole_labels: Take each cell for one label, even if it looks like a list, joined labels or a score.
    """

    text_columns: tuple[str, ...] = ()
    label_column: str | tuple[str, ...] | None = None
    sheet: str | None = None
    header: bool | None = None
    encoding: str | None = None
    separator: str | None = None
    label_separator: str | None = None
    group_column: str | None = None
    date_column: str | None = None
    quote: str | None = None
    whole_labels: bool | None = None

    def __post_init__(self) -> None:
        if self.label_separator == "":
            raise InputError("--label-separator is empty. Give what stands between a cell's labels, such as ';'.")
        if self.label_separator and self.whole_labels:
            raise InputError("A cell is either split at --label-separator or kept by --whole-labels. Give one of them.")
        if self.quote not in (None, "none", '"', "'"):
            raise InputError(f"--quote takes a double quote, a single quote or 'none', got {self.quote!r}.")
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
