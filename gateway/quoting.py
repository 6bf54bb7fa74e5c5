"""Makes words that somebody else chose safe to set among the gateway's own, for a person or a model. No I/O."""

import json
import re

from config.language import tr

MAX_NAME_CHARS = 80
# Python counts variation selectors and fillers as printable, although they show as nothing.
_BLANK = re.compile(r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
"""Those that JSON leaves as they are."""


def quoted(text: str) -> str:
    """On one line and in quotes, so that nobody's name or message can pose as another speaker."""
    return json.dumps(text, ensure_ascii=False).translate(_LINE_BREAKS)


def one_line(name: str) -> str:
    """A name that somebody else chose, made unable to pass for a further line of the message."""
    return shortened(visible(name), MAX_NAME_CHARS)


def visible(text: str) -> str:
    """Spells out the characters that show as nothing, or that change how their neighbours show."""
    if not text.isprintable():
        text = "".join(each if each.isprintable() else _escaped(each) for each in text)
    return _BLANK.sub(lambda found: _escaped(found[0]), text)


def _escaped(character: str) -> str:
    return character.encode("unicode_escape").decode()


def shortened(text: str, max_chars: int | None) -> str:
    if max_chars is None or len(text) <= max_chars:
        return text
    rest = tr("{count:,} more characters", count=len(text) - max_chars)
    return f"{text[:max_chars]}… [{rest}]"
