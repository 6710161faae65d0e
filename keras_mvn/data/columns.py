"""Which columns hold the text and the label."""

import re
from collections.abc import Iterable, Sequence
from statistics import fmean

from keras_mvn.data import limits
from keras_mvn.data.table import Block, Table, as_strings, name_key
from keras_mvn.errors import InputError

TEXT_NAMES = {"text", "texts", "sentence", "message", "body", "content", "review", "comment", "description", "tweet"}
TEXT_NAMES |= {"utterance", "query", "question", "document", "headline", "phrase", "texte", "texto", "文本"}
LABEL_NAMES = {"label", "labels", "class", "category", "intent", "sentiment", "target", "topic", "tag", "tags"}
LABEL_NAMES |= {"emotion", "kategorie", "catégorie", "categoría", "categoria", "标签"}
NUMBER = re.compile(r"[-+]?(\d[\d,.]*|\.\d+)([eE][-+]?\d+)?%?")
# Thai, Lao, Burmese, Khmer, kana and Chinese are written without spaces, so each character counts as a word.
UNSPACED = r"\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff"
WORD = re.compile(rf"[{UNSPACED}]|(?<!\S)[^\s\w]*[^\W\d]")


def count_words(cell: str) -> int:
    return len(WORD.findall(cell[:300]))


def find_position(names: Sequence[str], wanted: str) -> int | None:
    """The position of an exact name, else of a name in another letter case, else of a 1-based number."""
    for key in (str, name_key):
        matches = [position for position, name in enumerate(names) if key(name) == key(wanted)]
        if matches:
            return matches[0] if len(matches) == 1 else None
    return int(wanted) - 1 if wanted.isdecimal() and 1 <= int(wanted) <= len(names) else None


def choose_text_columns(
    table: Table, stated: Sequence[str], label: str | None, remembered: Sequence[str], taken: Sequence[int] = ()
) -> list[int]:
    """The stated columns, else those a model was trained on, else the source's own, else the only one with texts."""
    if stated:
        return list(dict.fromkeys(stated_column(table, name, "--text-column") for name in stated))
    found = [find_position(table.header, name) for name in remembered if name_key(name) in map(name_key, table.header)]
    if found and len(found) == len(remembered) and not {None, *taken}.intersection(found):
        return [position for position in found if position is not None]
    if table.default_text_columns:
        return list(map(table.header.index, table.default_text_columns))

    labels = [stated_column(table, label, "--label-column")] if label else _named(table, LABEL_NAMES)
    others = [position for position in range(len(table.header)) if position not in (*labels, *taken)]
    named, filled = _named(table, TEXT_NAMES), _filled(table, others)
    candidates = (
        [position for position in _named(table, {"text"}) if position in others]
        or [position for position in filled if position in named or _holds_prose(table.sample[position])]
        or [position for position in filled if not all(map(NUMBER.fullmatch, table.sample[position]))]
    )
    if len(table.header) == 1 and not (taken or label):
        candidates = [0]
    if len(candidates) != 1:
        raise InputError(
            f"Cannot tell which column of {table.name} holds the text: {describe(table, candidates or None)}. "
            + table.advice_without_text
        )
    return candidates


def names_of(table: Table, positions: Sequence[int]) -> tuple[str, ...]:
    """The names by which a model can find these columns again, or nothing if one of them has none."""
    names = tuple(table.header[position].strip() for position in positions)
    return names if table.has_header and all(names) else ()


def choose_label_column(table: Table, stated: str | None, text_columns: Sequence[int], split: int | None = None) -> int:
    """The stated column, else the source's own, else the only one that is named or filled like labels."""
    if stated:
        position = stated_column(table, stated, "--label-column")
        if position in text_columns:
            raise InputError(f"Column {describe(table, [position])} cannot be both --text-column and --label-column.")
        return position
    others = [position for position in range(len(table.header)) if position not in (*text_columns, split)]
    if not others:
        raise InputError(
            f"{table.name} has no column of labels beside {describe(table)}. "
            "Add one or, if its columns were not told apart, pass --separator."
        )
    filled = _filled(table, others)
    candidates = (
        [position for position in others if table.header[position] == table.default_label_column]
        or [position for position in _named(table, {"label"}) if position in others]
        or [position for position in _named(table, LABEL_NAMES) if position in others]
        or [position for position in filled if len(set(table.sample[position])) < 0.9 * len(table.sample[position])]
        or filled
        or others
    )
    if len(candidates) != 1:
        raise InputError(
            f"Cannot tell which column of {table.name} holds the label: {describe(table, candidates)}. "
            "Pass --label-column."
        )
    return candidates[0]


def joined_texts(table: Table, block: Block, positions: Sequence[int]) -> list[str]:
    """One text a row, with a line break between the columns' cells."""
    texts = join_columns([as_strings(block.columns[position]) for position in positions])
    if max(map(len, texts)) > limits.MAX_TEXT_CHARACTERS:
        row = block.row_numbers[texts.index(max(texts, key=len))]
        raise InputError(
            f"Row {row} of {block.shard or table.name} has a text of over "
            f"{limits.MAX_TEXT_CHARACTERS:,} characters. Shorten it."
        )
    return texts


def join_columns(columns: Sequence[list[str]]) -> list[str]:
    if len(columns) == 1:
        return columns[0]
    return ["\n".join(filter(None, cells)) for cells in zip(*columns, strict=True)]


def describe(table: Table, positions: Iterable[int] | None = None) -> str:
    """Columns as a user would name them in an option; all of them by default."""
    positions = range(len(table.header)) if positions is None else positions
    shown = [repr(table.header[p]) if table.has_header and table.header[p] else str(p + 1) for p in positions]
    return ", ".join(shown[:20]) + ("..." if len(shown) > 20 else "")


def stated_column(table: Table, name: str, option: str) -> int:
    position = find_position(table.header, name)
    if position is None:
        raise InputError(
            f"{table.name} has no single column {name!r}. Its columns are {describe(table)}; "
            f"give {option} one of them, or its position."
        )
    return position


def _named(table: Table, names: set[str]) -> list[int]:
    return [position for position, name in enumerate(table.header) if name_key(name) in names]


def _filled(table: Table, positions: list[int]) -> list[int]:
    """Leaves out columns of stray cells, unless their name speaks for them."""
    rows, named = max(map(len, table.sample)), _named(table, TEXT_NAMES)
    return [position for position in positions if len(table.sample[position]) > rows / 10 or position in named]


def _holds_prose(cells: list[str]) -> bool:
    if not cells:
        return False
    words = fmean(map(count_words, cells[:200]))
    # Labels can run to several words too, but they repeat.
    return words >= 6 or (words > 2 and len(set(cells)) > len(cells) / 2)
