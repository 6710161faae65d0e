"""Seeded texts that mix all of Unicode with the pieces that the rules react to."""

import random

PIECES = [
    *("<b>", "</b>", "<p>", "<br/>", "<style>", "</style>", "<!--", "-->", '<a href="x">', "`", "<s>", "[UNK]", "##"),
    *("&amp;", "&#233;", "&#x1F600;", "&#146;", "&#0;", "&#55296;", "&#9999999;", "&eacute;", "&nbsp;", "&no;"),
    *(" ", " ", "  ", "\n", "\r\n", "\v", "\0", "\ud800", "a", "B", "'s", "7", "1234", "/", "-", "@", ".", "x@y.z"),
    *("\u0301", "\u0345", "ｶﾞ", "ᄀ", "ᅡ", "Σ", "ß", "é" * 60, "退", "ไ", "😀"),
]
# Planes 4 to 13 are empty, and the last two are for private use.
CHARACTERS = [chr(code) for code in (*range(0x32400), *range(0xE0000, 0xE0200), 0x50000, 0xF0000, 0x10FFFF)]


def odd_texts(count, seed=0):
    generator = random.Random(seed)
    sources = [PIECES] * 6 + [CHARACTERS[:0x3100], CHARACTERS]
    return [
        "".join(generator.choice(generator.choice(sources)) for _ in range(generator.randrange(16)))
        for _ in range(count)
    ]


def every_character(per_text):
    """Each character between two letters, which shows whether it joins, splits or vanishes."""
    starts = range(0, len(CHARACTERS), per_text)
    return [" ".join(f"a{character}b" for character in CHARACTERS[start : start + per_text]) for start in starts]
