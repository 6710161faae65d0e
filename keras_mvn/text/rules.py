"""The rules of normalisation, as data. A model saves its own, so later releases never change how it reads a text.

`normalization` follows them in TensorFlow, and `runtime.tokenizer` follows them without it.
"""

import base64
import dataclasses
import functools
import json
import zlib
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Table:
    """A mapping from strings to strings, kept compressed because it has thousands of entries."""

    packed: str

    @classmethod
    def of(cls, entries: dict[str, str]) -> Table:
        return cls(base64.b64encode(zlib.compress(json.dumps(entries, ensure_ascii=False).encode())).decode())

    @functools.cached_property
    def entries(self) -> dict[str, str]:
        return json.loads(zlib.decompress(base64.b64decode(self.packed)))


@dataclass(frozen=True)
class Replacement:
    """Puts the literal `text` in the place of each match of `pattern`."""

    pattern: str
    text: str


@dataclass(frozen=True)
class Markup:
    """How HTML is read. The patterns must mean the same to RE2 and to Python's `re`, and take linear time in both.

    Attributes:
        evidence: A text is HTML if this matches outside quoted code.
        code: Matches quoted code.
        replacements: Applied in order to HTML, which is then stripped of outer whitespace.
        tag: Matches any one tag, comment or hidden element, none of which is a word in explanations.
        entity: Matches a character reference. Those are decoded in every text, HTML or not.
        entities: The text for each name, and for each `#number` that does not stand for that code point.
        max_bytes: How much of a text is searched for markup. The rest is dropped.
    """

    evidence: str
    code: str
    replacements: tuple[Replacement, ...]
    tag: str
    entity: str
    entities: Table
    max_bytes: int


@dataclass(frozen=True)
class Rules:
    """The steps that normalise a text, in order. The text is cut to its byte limit after the first.

    Patterns are in RE2's syntax. Write Unicode properties inside brackets, where `portable.spell_out` finds them.

    Attributes:
        markup: How HTML is removed.
        characters: What each character becomes.
        form: The Unicode normal form. ICU has these two built in; the others need data files that TF Serving lacks.
        replacements: Applied in order. They hide private data.
        stands_alone: A class of characters that are each a word.
        word: Not a step. It matches one word of the original text, for explanations.
        gap: Not a step. It matches what lies between such words.
    """

    markup: Markup | None = None
    characters: Table | None = None
    form: Literal["NFC", "NFD"] | None = None
    replacements: tuple[Replacement, ...] = ()
    stands_alone: str | None = None
    word: str = r"[^\s]+"
    gap: str = r"[\s]+"

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Rules:
        return cls(**_with_parts(json.loads(text)))


def _with_parts(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields of `Rules` or `Markup`, with each nested JSON object turned back into its class."""
    readers: dict[str, Any] = {
        "markup": lambda markup: Markup(**_with_parts(markup)),
        "characters": lambda table: Table(**table),
        "entities": lambda table: Table(**table),
        "replacements": lambda items: tuple(Replacement(**item) for item in items),
    }
    return {
        name: readers[name](value) if name in readers and value is not None else value for name, value in fields.items()
    }
