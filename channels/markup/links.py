"""Addresses in text, and what becomes of a link."""

import html
import re
from collections.abc import Sequence
from urllib.parse import quote

from channels.markup.emphasis import UNSPACED
from channels.markup.pieces import TextSpan, address_note, clean, link_of

_LONGEST_ADDRESS = 1000
_URL_CHARACTER = r"""[^\s<>`"\[\]()*\\|\0\u2013-\u2026\u3000-\u303f\uff00-\uff65«»]"""
_URL_TAIL = re.compile(
    rf"://(?:(?![/?#{UNSPACED}]){_URL_CHARACTER})++(?:(?=[/?#])(?:{_URL_CHARACTER}|\({_URL_CHARACTER}*+\))++)?"
)
_SCHEME_BEFORE = re.compile(r"(?<![A-Za-z0-9])https?\Z", re.I)
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:")
_RELATIVE = re.compile(r"(?=.*[./#])[\w./#%~-]*\w/?(?::\d+|\?[\w=&%-]+)?")
_ESCAPE = re.compile(r"\\([()_*\[\]])")
_UNSAFE = re.compile(r"""[\s<>"`\\|\[\]]""")
_ADDRESS = r"(?:[^\s()\\]|\\.|\((?:[^\s()]|\([^\s()]*+\))*+\))*+"

ENTITY = re.compile(r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z][A-Za-z0-9]{1,31});")
AUTOLINK = re.compile(r"<(?:((?:[a-z][a-z0-9+.-]+://|mailto:)[^\s<>]+)|([\w.+-]+@[\w-]+(?:\.[\w-]+)+))>", re.I)
TARGET = re.compile(
    rf"""\(\s*+(?:<(?P<bracketed>[^<>\n]*)>|(?P<bare>{_ADDRESS}))(?:\s+(?P<title>"[^"\n]*"|'[^'\n]*'))?\s*\)"""
)
"""What follows the label of a link."""
HALF_TARGET = re.compile(rf"""(?:\({_ADDRESS}(?:\([^\s)]*+)?(?:\s+(?:"[^"\n]*+"?|'[^'\n]*+'?)?)?)?\Z""")
"""The beginning of a target, or nothing, at the end of the text."""


def bare_url(source: str, colon: int) -> tuple[int, int] | None:
    """The range of the web address whose `://` is here, without the punctuation that may follow it."""
    scheme, tail = _SCHEME_BEFORE.search(source, max(colon - 5, 0), colon), _URL_TAIL.match(source, colon)
    if not scheme or not tail:
        return None
    return scheme.start(), colon + len(tail[0].rstrip("_~.,:;!?'"))


def decoded(entity: str) -> str:
    """An unknown name stays as it is, even if it begins with a known one."""
    text = html.unescape(entity)
    return entity if len(text) > 2 else clean(text)


def address_of(target: re.Match[str], *, after_word: bool) -> str | None:
    """None if the brackets are more likely code, as in `handlers[name](event)`."""
    address = _ESCAPE.sub(r"\1", target["bracketed"] or target["bare"] or "")
    address = ENTITY.sub(lambda found: decoded(found[0]), address)
    return address if _SCHEME.match(address) or (not after_word and _RELATIVE.fullmatch(address)) else None


def can_link(address: str, linkable: re.Pattern[str]) -> bool:
    return len(address) <= _LONGEST_ADDRESS and bool(linkable.match(address))


def link(label: Sequence[TextSpan], address: str, linkable: re.Pattern[str]) -> list[TextSpan]:
    """The label as a link, or followed by the address where the dialect cannot link to it."""
    # A bare address in the label gives up its own link.
    label = [
        TextSpan(text, tuple(mark for mark in marks if mark != text or not link_of((mark,)))) for text, marks in label
    ]
    text = "".join(span.text for span in label)
    if not text.strip():
        label, text = [TextSpan(address)], address
    # Links do not nest, so around an image's link the outer address is spelled out.
    if not can_link(address, linkable) or any(link_of(span.marks) for span in label):
        return [*label, TextSpan(address_note(text, address))]
    safe = _UNSAFE.sub(lambda found: quote(found[0]), address)
    return [TextSpan(text, (safe, *marks)) for text, marks in label]
