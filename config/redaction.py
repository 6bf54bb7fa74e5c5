"""The one redactor, which keeps secrets out of logs, errors, tool results, files and chats.

What it knows belongs to the whole process, so nothing has to be handed a list of secrets. A secret stays known after a
reload has replaced it, because replies in flight and stored transcripts may still hold it.
"""

import json
import re
import threading
from collections.abc import Callable, Collection, Iterable
from typing import Any
from urllib.parse import quote, quote_plus

REDACTED = "[redacted]"
MIN_SECRET_PREFIX = 12
"""A text that ends in this much of a secret has been cut off inside it."""
TEXT_ENCODINGS = ("utf-8", "utf-16-le", "utf-16-be")

_URL_PASSWORD = re.compile(r"""(://[^\s:/@"'\[]*:)(?!\d+[/?#])[^\s"]{1,256}@""")
_PUBLIC_START = re.compile(r"https?://[^/@]*/|-----BEGIN [A-Z ]+-----|[A-Z][A-Z\d_]*=|")
"""How a webhook's address, a private key or a variable's line begins. An ordinary answer may well end in it."""

_known: list[str] = []
"""Every spelling of every secret, the longest first. It is replaced whole, so reading it needs no lock."""
_adding = threading.Lock()


def add_secrets(secrets: Iterable[str]) -> None:
    global _known
    with _adding:
        _known = _with(secrets)


def redact(text: str, *, growing: bool = False, also: Collection[str] = ()) -> str:
    """Replaces the known secrets, and those in `also`, which only the caller can come across.

    If the text is still `growing`, an end that may yet become a secret is held back.
    """
    spellings = _with(also) if also else _known
    for spelling in spellings:
        text = text.replace(spelling, REDACTED)
    begun = [(length, spelling) for spelling in spellings if (length := _overlap(text, spelling))]
    if not begun:
        return text
    length, spelling = max(begun)
    if growing:
        return text[:-length]
    is_cut_off = len(_PUBLIC_START.sub("", spelling, count=1)) - (len(spelling) - length) >= MIN_SECRET_PREFIX
    return text[:-length] + REDACTED if is_cut_off else text


def redact_error(text: str) -> str:
    """Redacts an error or a line of the log, and also takes out the password of any URL in it.

    aiohttp's errors quote a proxy's whole URL, whose password may be too short to be known. Answers are spared this,
    because there such a URL is usually an example.
    """
    return _URL_PASSWORD.sub(rf"\1{REDACTED}@", redact(text))


def redact_json(value: Any, redacted: Callable[[str], str] = redact) -> Any:
    """Works in place, because a copy would double the memory of a large body."""
    if isinstance(value, dict):
        items = [(redacted(key), redact_json(item, redacted)) for key, item in value.items()]
        value.clear()
        value.update(items)
    elif isinstance(value, list):
        value[:] = (redact_json(item, redacted) for item in value)
    return redacted(value) if isinstance(value, str) else value


def redact_file(content: bytes, *, also: Collection[str] = ()) -> bytes:
    """Works on the bytes, so it needs no guess at whether the file is text."""
    for spelling in _with(also) if also else _known:
        for encoding in TEXT_ENCODINGS:
            content = content.replace(spelling.encode(encoding, "replace"), REDACTED.encode(encoding))
    return content


def _with(secrets: Iterable[str]) -> list[str]:
    """The known spellings and those of `secrets`. The longest go first, since one secret may contain another."""
    spellings = {spelling for secret in secrets if secret for spelling in _spellings(secret)}
    return sorted(spellings.union(_known), key=len, reverse=True)


def _spellings(secret: str) -> set[str]:
    raw = secret.encode(errors="replace")
    forms = {secret, quote(raw), quote(raw, safe=""), quote_plus(raw), secret.replace("/", r"\/")}
    for _ in range(2):  # A library escapes it once, and the log's renderer again.
        for form in list(forms):
            forms |= {json.dumps(form)[1:-1], json.dumps(form, ensure_ascii=False)[1:-1], repr(form)[1:-1]}
    return forms


def _overlap(text: str, secret: str) -> int:
    """The length of the longest end of `text` with which `secret` begins."""
    at = text.find(secret[0], max(0, len(text) - len(secret) + 1))
    while at >= 0 and not secret.startswith(text[at:]):
        at = text.find(secret[0], at + 1)
    return len(text) - at if at >= 0 else 0
