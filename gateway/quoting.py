"""Makes words that somebody else chose safe to set among the gateway's own, for a person or a model. No I/O."""

import json
import re
import unicodedata

from channels.inbound import Earlier
from config.language import tr

MAX_NAME_CHARS = 80
MAX_EARLIER_CHARS = 4000
"""Of one earlier or quoted message."""
# Python counts variation selectors and fillers as printable, although they show as nothing.
_BLANK = re.compile(r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
"""Those that JSON leaves as they are."""
NOT_A_HEADING = "(typed, not a heading) "
_LOOKAHEAD_CHARS = 200
_BRACKET = re.compile(r"[\[\uff3b\ufe47【〔〖⟦⁅](?![\d\"{\[\]])")
_ANYWHERE = re.compile(
    r'(from|file|recording|image|note:) ?["“”„«]|in reply to|earlier messages here|from your memory|fact \d+:'
    r"|these facts are|end of (file|recording)|posted here in|this was scheduled|a summary of the conversation"
    r'|saved by "|you cannot see the'
)
# The second kind is a word with a letter from another alphabet, such as "From" with a Cyrillic o.
_AT_LINE_START = re.compile(r"""from\b|(?=\w*[^\x00-\x7f])\w+ ["“”„«]""")
_LINK_OR_LIST = re.compile(r"""[^\]"“”„«:]*\](\(| ?=)""")
"""Such as `[From the docs](url)` and `[from, to] = span`."""


def quoted(text: str) -> str:
    """On one line and in quotes, so that nobody's name or message can pose as another speaker."""
    return json.dumps(text, ensure_ascii=False).translate(_LINE_BREAKS)


def reported(earlier: Earlier) -> str:
    """Somebody's earlier message, as the model reads it."""
    text = earlier.text[:MAX_EARLIER_CHARS] + ("… [cut off]" if len(earlier.text) > MAX_EARLIER_CHARS else "")
    return f"{quoted(earlier.author)}: {quoted(text)}"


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


def defused(text: str) -> str:
    """Keeps people's words from passing for one of the headings that the gateway writes for the model.

    Other brackets stay as they are, because code and data are full of them.
    """
    return "".join(map(_defused_line, text.splitlines(keepends=True)))


def _defused_line(line: str) -> str:
    first = _BRACKET.search(line)
    start = first.start() if first and not any(map(str.isalnum, _plainly(line[: first.start()]))) else -1

    def replacement(bracket: re.Match[str]) -> str:
        after = _plainly(line[bracket.end() : bracket.end() + _LOOKAHEAD_CHARS])
        begins_line = bracket.start() == start and not _LINK_OR_LIST.match(after)
        poses = _ANYWHERE.match(after) or (begins_line and _AT_LINE_START.match(after))
        return NOT_A_HEADING if poses else bracket[0]

    return _BRACKET.sub(replacement, line) if first else line


def _plainly(text: str) -> str:
    """In lower case and single spaces, without accents, invisible characters and decorative forms of letters."""
    if not text.isascii():
        letters = unicodedata.normalize("NFKD", text)
        text = "".join(each for each in letters if unicodedata.category(each) not in ("Cf", "Mn"))
    return " ".join(text.lower().split())
