"""A ready dialect for a platform that shows plain text."""

import re

from channels.markup.as_lines import PlainRenderer
from channels.markup.dialect import Dialect

_ANY_NUMBER = 10**9


def plain_text(*, max_bytes: int, max_lines: int | None = None, pings: str | None = None) -> Dialect:
    """Messages hold at most `max_bytes` of UTF-8, and `max_lines` lines, which is at least 2.

    `pings` is a regular expression for what would notify people. It must begin with `@` or `<`, and an invisible
    character is put after that sign.
    """
    if max_lines is not None and max_lines < 2:
        raise ValueError("max_lines must be at least 2")
    max_breaks = _ANY_NUMBER if max_lines is None else max_lines - 1
    pattern = re.compile(f"(?P<ping>{pings})") if pings else None
    return Dialect(PlainRenderer(), (max_bytes, max_breaks), _size, pattern)


def _size(text: str, plain: str) -> tuple[int, ...]:
    return len(text.encode(errors="replace")), text.count("\n")
