"""The rules that new models get, and those of models saved in format 1."""

import dataclasses
import functools
import unicodedata

import tensorflow_text as tf_text

from keras_mvn.text import html_rules
from keras_mvn.text.rules import Replacement, Rules, Table

# Case folding leaves no capital letter in a text, so nothing a user writes can be mistaken for this.
PLACEHOLDER = "PRIVATE"
# An encoder's vocabulary is fixed, and it would read "private" as the English word.
ENCODER_PLACEHOLDER = "#"

_UNSPACED_SCRIPTS = r"\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# Emoji, and scripts written without spaces. The word-piece op itself separates punctuation and Han characters.
_STANDS_ALONE = rf"[\p{{So}}\x{{1F3FB}}-\x{{1F3FF}}{_UNSPACED_SCRIPTS}]"
_SPACE = r"\s\p{Z}\p{Cc}"
_LETTER = rf"[^{_SPACE}\p{{P}}\p{{S}}\p{{Han}}{_UNSPACED_SCRIPTS}]"
# The word-piece op cannot be built from a vocabulary that holds certain ones of these.
_CONTROLS = [chr(code) for code in (*range(0x20), *range(0x7F, 0xA0)) if chr(code) not in "\t\n\r"]

# Up to three spaces, dots, dashes or closing brackets may separate the digits of a number of seven digits or more.
_SEPARATORS = " \u00a0\u2009\u202f.·•_)\\]\u2010-\u2015\u2212-"
_NEXT_DIGIT = f"(?:[{_SEPARATORS}]{{0,3}}[0-9])"
# Slashes and opening brackets also occur in dates and after prices, so they count only around one of these shapes.
_ANY_SEPARATOR = rf"[/(\[{_SEPARATORS}]{{0,3}}"
_PHONE_OR_CARD = (
    f"[0-9]{{3}} ?/ ?[0-9]{_NEXT_DIGIT}{{4}}",  # 0221/12 34 56
    "[0-9]{3}/(?:[03-9][0-9]|1[0-8]|2[1-9])[0-9]{2}",  # 555/0134, but not 2023/2024
    "[0-9]{3} ?/ ?[0-9]{3} ?/ ?[0-9]{2}",  # 555/013/4567
    "[0-9](?:/[0-9]{2}){4}",  # 06/12/34/56/78
    rf"[0-9] ?\([0-9]{{1,5}}\) ?[0-9]{_NEXT_DIGIT}{{3}}",  # +49 (0)30 1234
    r"[0-9]{4}(?:[\t\n\r -/:;\\|~]{1,3}[0-9]{4}){3}",  # Sixteen digits in fours
)
_LONG_NUMBER = (
    f"(?:[0-9]{_ANY_SEPARATOR}){{0,8}}(?:{'|'.join(_PHONE_OR_CARD)})(?:{_ANY_SEPARATOR}[0-9])*|[0-9]{_NEXT_DIGIT}{{6,}}"
)
_FORMAT_1_LONG_NUMBER = "[0-9](?:[ .-]{0,3}[0-9]){6,}"


def _address(excluded_scripts: str) -> str:
    """An e-mail address. It stops at scripts without spaces, or it would swallow the sentence around it."""
    letter = rf"[^\PL{excluded_scripts}]|[^\PN{excluded_scripts}]"
    return rf"(?:{letter}|[._%+-])+@(?:{letter}|-)+(?:\.(?:{letter}|-)+)+"


def _key() -> str:
    """A word that looks like an API key, a token or a hash, with the parts that `_+/-` join to it."""
    letter, digit, either, part = "[A-Za-z]", "[0-9]", "[A-Za-z0-9]", "[A-Za-z0-9_+/-]"
    alternating = f"{letter}{digit}+{letter}+{digit}+{letter}|{digit}{letter}+{digit}+{letter}+{digit}"
    sixteen_with_digit = "|".join(f"{letter}{{{before}}}{digit}{either}{{{15 - before}}}" for before in range(16))
    mixed = f"(?:{letter}{digit}+{letter}|{digit}{letter}+{digit})"
    signs = [alternating, sixteen_with_digit, f"{letter}{{40}}", f"{mixed}{part}{{20}}", f"{part}{{24}}{mixed}"]
    return f"{part}*(?:{'|'.join(signs)}){part}*"


def _word(number: str, letter: str = _LETTER, apostrophe: str = "['’]", other: str = f"[^{_SPACE}]") -> str:
    # Python's `re` backtracks, so the start of an address has a bounded length.
    simple = "0-9A-Za-z\u00c0-\u052f"
    address = rf"[{simple}._%+-]{{1,64}}@[{simple}-]+(?:\.[{simple}-]+)+"
    return rf"{address}|{number}|{letter}+(?:{apostrophe}{letter}+)*|{other}[\p{{M}}]*"


@functools.cache
def _case_folding() -> dict[str, str]:
    """Unicode's NFKC_Casefold for each character that it changes. Mapping by this and then NFC equals the whole."""
    codes = [*range(1, 0xD800), *range(0xE000, 0x30000), *range(0xE0000, 0xE1000)]  # No other plane has any.
    characters = list(map(chr, codes))
    folded = tf_text.case_fold_utf8("\0".join(characters)).numpy().decode().split("\0")
    return {character: text for character, text in zip(characters, folded, strict=True) if text != character}


def _ascii_digits() -> dict[str, str]:
    return {digit: str(unicodedata.decimal(digit)) for digit in filter(str.isdecimal, map(chr, range(128, 0x20000)))}


def _hiding(placeholder: str) -> tuple[Replacement, ...]:
    """One pattern for all three would take quadratic time on a long run of digits and separators."""
    patterns = (_address(_UNSPACED_SCRIPTS + r"\p{Han}"), _key(), _LONG_NUMBER)
    return tuple(Replacement(pattern, placeholder) for pattern in patterns)


@functools.cache
def encoder_rules() -> Rules:
    """Removes markup and hides private data. Case and spelling are left to the encoder's own tokeniser."""
    return Rules(
        markup=html_rules.html_markup(),
        characters=Table.of(_ascii_digits()),
        form="NFC",
        replacements=_hiding(ENCODER_PLACEHOLDER),
        word=_word(
            _LONG_NUMBER,
            letter=f"(?:{_LETTER}|{html_rules.LETTER_ENTITY})",
            apostrophe=f"(?:['’]|{html_rules.APOSTROPHE_ENTITY})",
            other=f"(?:{html_rules.ENTITY}|[^{_SPACE}])",
        ),
        gap=f"[{_SPACE}]+|{html_rules.SPACE_ENTITY}",
    )


@functools.cache
def default_rules() -> Rules:
    """Removes markup, folds case and compatibility forms, and hides private data.

    Accents stay, because Vietnamese, Hindi and Thai depend on them.
    """
    return dataclasses.replace(
        encoder_rules(),
        characters=Table.of(_case_folding() | _ascii_digits() | dict.fromkeys(_CONTROLS, " ")),
        replacements=_hiding(f" {PLACEHOLDER} "),
        stands_alone=_STANDS_ALONE,
    )


@functools.cache
def raw_text_rules() -> Rules:
    """Changes nothing. Encoders in format 1 read texts this way."""
    return Rules(word=_word(_FORMAT_1_LONG_NUMBER), gap=f"[{_SPACE}]+")


@functools.cache
def format_1_rules() -> Rules:
    """The rules of a `Tokenizer` in format 1, whose files do not hold them. They must never change."""
    return dataclasses.replace(
        raw_text_rules(),
        characters=Table.of(_case_folding()),
        form="NFC",
        replacements=(Replacement(f"{_address(_UNSPACED_SCRIPTS)}|{_FORMAT_1_LONG_NUMBER}", f" {PLACEHOLDER} "),),
        stands_alone=_STANDS_ALONE,
    )
