"""Which columns hold the text and the label. Where two choices are plausible, the user is asked."""

import logging
import re
from collections.abc import Iterable, Sequence

from keras_mvn.data import limits
from keras_mvn.data.table import Block, Table, as_strings, name_key
from keras_mvn.errors import InputError

logger = logging.getLogger(__name__)

TEXT_NAMES = {"text", "texts", "sentence", "message", "body", "content", "review", "comment", "description", "tweet"}
TEXT_NAMES |= {"utterance", "query", "question", "document", "headline", "phrase", "texte", "texto", "文本"}
SUBJECT_NAMES = {"subject", "title", "summary"}  # Read together with the body that they head.
LABEL_NAMES = {"label", "labels", "class", "category", "intent", "sentiment", "target", "topic", "tag", "tags"}
LABEL_NAMES |= {"emotion", "kategorie", "catégorie", "categoría", "categoria", "标签", "cats", "accept", "annotations"}
NOT_TEXT_NAME = re.compile(r"(.* )?(address|name|author|city|street|id|date|url|file)")
NUMBER = re.compile(r"[-+]?(\d[\d,.]*|\.\d+)([eE][-+]?\d+)?%?")
# Thai, Lao, Burmese, Khmer, kana and Chinese are written without spaces, so each character counts as a word.
UNSPACED = r"\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff"
WORD = rf"[{UNSPACED}]|(?<!\S)[^\s\w]*[^\W\d]"
CELLS_JUDGED = 200


def count_words(cell: str) -> int:
    """The words at the start of a cell, which are enough to tell a sentence from a name or a number."""
    return len(re.findall(WORD, cell[:300]))


def mostly(findings: Iterable[object], fraction: float = 0.5) -> bool:
    """Whether more than `fraction` of `findings` are true."""
    found = list(map(bool, findings))
    return sum(found) > fraction * len(found)


def repeats(cells: Sequence[str]) -> bool:
    """Whether values recur as labels do, and texts and ids do not."""
    return len(set(cells)) <= len(cells) / 2


def find_positions(names: Sequence[str], wanted: str) -> list[int]:
    """The positions of an exact name, else of a name in another letter case, else of a 1-based number."""
    for key in (str, name_key):
        if matches := [position for position, name in enumerate(names) if key(name) == key(wanted)]:
            return matches
    return [int(wanted) - 1] if wanted.isdecimal() and 1 <= int(wanted) <= len(names) else []


def stated_columns(table: Table, stated: str | Sequence[str] | None, option: str) -> list[int]:
    """The columns that an option names. A name that several columns share stands for all of them."""
    positions = []
    for name in [stated] if isinstance(stated, str) else stated or ():
        if not (found := find_positions(table.header, name)):
            raise InputError(
                f"{table.name} has no single column {name!r}. Its columns are {describe(table)}; "
                f"give {option} one of them, or its position."
            )
        positions += found
    return list(dict.fromkeys(positions))


def choose_text_columns(
    table: Table,
    stated: Sequence[str],
    label: str | Sequence[str] | None,
    remembered: Sequence[str],
    taken: Sequence[int] = (),
    *,
    needs_label: bool = False,
) -> list[int]:
    """The stated columns, else those a model was trained on, else the source's own, else the only ones with texts.

    Args:
        table: The table to choose from.
        stated: What --text-column names.
        label: What --label-column names.
        remembered: The columns that a model was trained on.
        taken: Positions that serve another purpose.
        needs_label: Whether one of the other columns must hold labels.
    """
    if stated:
        return stated_columns(table, stated, "--text-column")
    labels = stated_columns(table, label, "--label-column")
    free = [position for position in range(len(table.header)) if position not in (*labels, *taken)]
    found = [_named(table, {name_key(name)}, free) for name in remembered]
    if found and all(found):
        return list(dict.fromkeys(position for positions in found for position in positions))
    if table.default_text_columns:
        return list(map(table.header.index, table.default_text_columns))
    if len(table.header) == 1 and free:
        return _unless_nested(table, free)

    labels = labels or _named(table, LABEL_NAMES, free)
    free = [position for position in free if position not in labels]
    # While no column is known to hold the labels, any whose values recur may.
    spared = [position for position in free if needs_label and not labels and repeats(table.sample[position])]
    subjects = [position for position in _named(table, SUBJECT_NAMES, free) if position not in spared]
    others = [position for position in free if position not in subjects]
    bodies = _named(table, {"text"}, others) or _text_candidates(table, others, spared, bool(subjects))
    if len(bodies) > 1 or len(subjects) > 1 or not (bodies or subjects):
        raise InputError(
            f"Cannot tell which column of {table.name} holds the text: "
            f"{describe(table, sorted(subjects + bodies) or None)}. {table.advice_without_text}"
        )
    if unread := [
        position for position in _filled(table, others) if position not in bodies and _holds_prose(table, position)
    ]:
        logger.warning(
            "%s: column %s is not read as text. %s", table.name, describe(table, unread), table.advice_without_text
        )
    return _unless_nested(table, subjects + bodies)


def _unless_nested(table: Table, positions: list[int]) -> list[int]:
    for position in positions:
        if mostly(isinstance(cell, dict | list) for cell in table.first_rows[position] if cell is not None):
            raise InputError(
                f"Column {describe(table, [position])} of {table.name} holds nested values, not texts. "
                f"Save each text as a string. {table.advice_without_text}"
            )
    return positions


def _text_candidates(table: Table, positions: list[int], spared: list[int], has_subject: bool) -> list[int]:
    named = _named(table, TEXT_NAMES, positions)
    worded = [position for position in _filled(table, positions) if _holds_words(table, position)]
    if named or has_subject:
        return [
            position
            for position in positions
            if position in named or (position in worded and _holds_prose(table, position))
        ]
    lengths = {position: _mean_words(table, position) for position in worded if position not in spared}
    if prose := [position for position in worded if _holds_prose(table, position)]:
        # A column of short phrases is a rival unless the prose is much longer.
        least = max(2, max(_mean_words(table, position) for position in prose) / 3)
        return [position for position in worded if position in prose or lengths.get(position, 0) >= least]
    return [position for position in lengths if not repeats(table.sample[position])]


def choose_label_columns(table: Table, stated: str | Sequence[str] | None, taken: Sequence[int]) -> list[int]:
    """The stated columns, else the source's own, else the only one that is named or filled like labels.

    `taken` are the positions that serve another purpose, such as the text's.
    """
    if positions := stated_columns(table, stated, "--label-column"):
        if both := [position for position in positions if position in taken]:
            raise InputError(f"Column {describe(table, both)} cannot be both --label-column and another option's.")
        return positions
    others = [position for position in range(len(table.header)) if position not in taken]
    if not others:
        raise InputError(
            f"{table.name} has no column of labels beside {describe(table)}. "
            "Add one or, if its columns were not told apart, pass --separator."
        )
    filled, sample = _filled(table, others), table.sample
    # A named column with few filled cells may be the one that somebody has begun to label.
    begun = [position for position in others if position not in filled and table.has_header and table.header[position]]
    candidates = (
        [position for position in others if table.header[position] == table.default_label_column]
        or _named(table, {"label"}, others)
        or _named(table, LABEL_NAMES, others)
        or sorted(begun + [position for position in filled if len(set(sample[position])) < 0.9 * len(sample[position])])
        or filled
        or others
    )
    # Jira writes a column of the same name for each label that an issue has.
    if len(candidates) > 1 and (len({table.header[p] for p in candidates}) > 1 or not table.header[candidates[0]]):
        raise InputError(
            f"Cannot tell which column of {table.name} holds the label: {describe(table, candidates)}. "
            "Pass --label-column."
        )
    return candidates


def names_of(table: Table, positions: Sequence[int]) -> tuple[str, ...]:
    """The names by which a model can find these columns again, or nothing if one of them has none."""
    names = tuple(table.header[position].strip() for position in positions)
    return names if table.has_header and all(names) else ()


def joined_texts(table: Table, block: Block, positions: Sequence[int]) -> list[str]:
    """One text a row, with a line break between the columns' cells."""
    columns = [as_strings(block.columns[position]) for position in positions]
    texts = columns[0] if len(columns) == 1 else ["\n".join(filter(None, row)) for row in zip(*columns, strict=True)]
    if max(map(len, texts)) > limits.MAX_TEXT_CHARACTERS:
        row = block.row_numbers[texts.index(max(texts, key=len))]
        raise InputError(
            f"Row {row} of {block.shard or table.name} has a text of over "
            f"{limits.MAX_TEXT_CHARACTERS:,} characters. Shorten it."
        )
    return texts


def describe(table: Table, positions: Iterable[int] | None = None) -> str:
    """Columns as a user would name them in an option; all of them by default."""
    positions = range(len(table.header)) if positions is None else positions
    shown = [repr(table.header[p]) if table.has_header and table.header[p] else str(p + 1) for p in positions]
    return ", ".join(shown[:20]) + ("..." if len(shown) > 20 else "")


def _named(table: Table, names: set[str], positions: Iterable[int]) -> list[int]:
    return [position for position in positions if name_key(table.header[position]) in names]


def _filled(table: Table, positions: list[int]) -> list[int]:
    """Leaves out columns of stray cells."""
    rows = max(map(len, table.sample))
    return [position for position in positions if len(table.sample[position]) > rows / 10]


def _holds_words(table: Table, position: int) -> bool:
    """False for numbers, dates, ids, links, postal addresses and nested values."""
    cells = table.sample[position][:CELLS_JUDGED]
    return not NOT_TEXT_NAME.fullmatch(name_key(table.header[position])) and mostly(map(_is_wording, cells))


def _is_wording(cell: str) -> bool:
    cell = cell[:300]
    letters, digits = sum(map(str.isalpha, cell)), sum(map(str.isdigit, cell))
    if re.match(r"""[\[{]+["'{]|\S+(@|://)\S+$""", cell):
        return False
    # An address has a number among capitalised words.
    return letters > 2 * digits and not (
        digits and mostly((word.istitle() for word in cell.split() if word[0].isalpha()), 0.7)
    )


def _mean_words(table: Table, position: int) -> float:
    cells = table.sample[position][:CELLS_JUDGED]
    return sum(map(count_words, cells)) / max(len(cells), 1)


def _holds_prose(table: Table, position: int) -> bool:
    words = _mean_words(table, position)
    # Labels can run to several words too, but they recur.
    return (words >= 6 or (words > 2 and not repeats(table.sample[position]))) and _holds_words(table, position)
