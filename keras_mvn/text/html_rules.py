"""What new models take for HTML.

No pattern runs on past the next `<` that could start the same match, so a text full of unclosed tags still takes
linear time.
"""

import html
import html.entities

from keras_mvn.text.rules import Markup, Replacement, Table

# Room for long style sheets and a few embedded images.
MAX_BYTES = 4_000_000

_INLINE = """a abbr acronym b bdi bdo big cite code data del dfn em font i ins kbd label mark nobr q ruby s samp small
    span strike strong sub sup time tt u var wbr"""
_SPACED = """area audio base button canvas circle col colgroup embed g iframe img input link map meta noscript object
    optgroup option param path picture rect rp rt script select source style svg td textarea th track video xml"""
_LINES = "br caption dd dt figcaption legend li summary tr"
_BLOCKS = """address article aside blockquote body center details div dl fieldset figure footer form h1 h2 h3 h4 h5 h6
    head header hr html main nav ol p pre section table tbody tfoot thead title ul"""
# Word's `o:p` and `st1:place`, and custom elements such as `mj-text`.
_EXTENSION = r"[a-z][a-z0-9]*[:-][A-Za-z][A-Za-z0-9-]*"

# The `=` tells `<b class=x>` from `a<b and c>d`.
_ATTRIBUTES = r"""\s[^<>=]*(?:=+(?:"[^"<]*"|'[^'<]*'|[^<>="'])[^<>=]*)+=*"""
_FLAGS = r"(?:\s+(?i:async|checked|controls|defer|disabled|hidden|html|noshade|nowrap|open|selected))*"
_TAG_END = rf"(?:{_FLAGS}\s*/?|{_ATTRIBUTES})>"
_COMMENT = r"<!--[^<]*?(?:<+(?:[^<!]|![^<-])[^<]*?)*?(?:<!)?-->"
_DECLARATION = r"<(?:!(?i:doctype)|!\[(?:if|endif)|\?xml)[^<>]*>"

ENTITY = r"&(?:[A-Za-z][A-Za-z0-9]{1,31}|#[0-9]{1,7}|#[xX][0-9A-Fa-f]{1,6});"
SPACE_ENTITY = r"&(?:nbsp|ensp|emsp|thinsp|zwnj|zwj|shy|#0*(?:9|10|13|32|160|8203|8204)|#[xX]0*(?:[aAdD]|20|[aA]0));"
LETTER_ENTITY = r"&(?:[A-Za-z](?:acute|caron|cedil|circ|grave|ring|slash|tilde|uml)|szlig);"
APOSTROPHE_ENTITY = r"&(?:apos|rsquo|#0*(?:39|8217)|#[xX]0*(?:27|2019));"


def _names(*lists: str) -> str:
    """Tags are written in one case throughout, unlike the types in `List<Object>` and `Set<Label>`."""
    names = "|".join(" ".join(lists).split())
    return f"(?:{names}|{names.upper()})"


def _tag(names: str) -> str:
    return f"</?{names}{_TAG_END}"


def _element(name: str) -> str:
    """A whole element. Its content may hold any `<` but one before the first three letters of `name`."""
    first, second, third = (letter + letter.upper() for letter in name[:3])
    other = f"(?:[^<{first}]|[{first}][^<{second}]|[{first}][{second}][^<{third}])"
    return rf"<{_names(name)}{_TAG_END}[^<]*(?:<+{other}[^<]*)*?</{_names(name)}\s*>"


def html_markup() -> Markup:
    """Tags, comments, styles and scripts are removed, and block tags leave line breaks."""
    known = _names(_INLINE, _SPACED, _LINES, _BLOCKS)
    hidden = [_COMMENT, _element("script"), _element("style"), _element("head")]
    evidence = (
        rf"/{known}\s*>",
        rf"""{known}(?:\s*/>|\s+[\w:-]+=["'][^<>]*>)""",
        f"{_names('br hr')}{_TAG_END}",
        # These often lack an end tag, but "the <p> element" only mentions one.
        f"{_names('body html p')}{_TAG_END}(?:[^ ]| [^a-z])",
        "!--|!(?i:doctype html)",
    )
    named = {name[:-1]: text for name, text in html.entities.html5.items() if name.endswith(";")}
    # Browsers read the numbers of control characters as Windows-1252.
    numbered = {f"#{code}": html.unescape(f"&#{code};") for code in (0, *range(0x80, 0xA0))}
    return Markup(
        evidence=f"<(?:{'|'.join(evidence)})",
        code=r"\B`[^`]*`",  # After a letter, a backtick is a mistyped apostrophe.
        replacements=(
            *(Replacement(pattern, "") for pattern in hidden),
            Replacement(f"{_DECLARATION}|{_tag(_names(_INLINE))}", ""),
            Replacement(_tag(_names(_BLOCKS)), "\n\n"),
            Replacement(_tag(_names(_LINES)), "\n"),
            Replacement(_tag(f"(?:{_names(_SPACED)}|{_EXTENSION})"), " "),
            Replacement(r"\n\s*\n\s*", "\n\n"),
        ),
        tag="|".join([*hidden, _DECLARATION, _tag(f"(?:{known}|{_EXTENSION})")]),
        entity=ENTITY,
        entities=Table.of(named | numbered),
        max_bytes=MAX_BYTES,
    )
