"""Keeps what people type, attach or say from passing for one of the headings that the gateway writes for the model."""

import re
import unicodedata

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


def defused(text: str) -> str:
    """Other brackets stay as they are, because code and data are full of them."""
    return "".join(map(_defused_line, text.splitlines(keepends=True)))


def _defused_line(line: str) -> str:
    first = _BRACKET.search(line)
    start = first.start() if first and not any(map(str.isalnum, _visible(line[: first.start()]))) else -1

    def replacement(bracket: re.Match[str]) -> str:
        after = _visible(line[bracket.end() : bracket.end() + _LOOKAHEAD_CHARS])
        poses = _ANYWHERE.match(after) or (bracket.start() == start and _AT_LINE_START.match(after))
        return NOT_A_HEADING if poses else bracket[0]

    return _BRACKET.sub(replacement, line) if first else line


def _visible(text: str) -> str:
    """In lower case and single spaces, without accents, invisible characters and decorative forms of letters."""
    if not text.isascii():
        letters = unicodedata.normalize("NFKD", text)
        text = "".join(each for each in letters if unicodedata.category(each) not in ("Cf", "Mn"))
    return " ".join(text.lower().split())
