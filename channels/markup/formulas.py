"""Finds TeX formulas between `$`, `$$`, `\\(` and `\\[`, and tells them from prices, shell variables and patterns."""

import re
from typing import NamedTuple

from channels.markup.emphasis import UNSPACED

LONGEST_FORMULA = 2500

_CLOSERS = {"$": "$", "$$": "$$", "\\(": "\\)", "\\[": "\\]"}
_OPENER = re.compile(r"(?<![A-Za-z0-9$\\])\$(?!\$)|(?<!\$)\$\$(?!\$)|(?<![\\/^])\\[(\[]")
_ENVIRONMENT = re.compile(r"(?<=\n)\\begin\{((?:equation|align|gather|multline)\*?)\}")
"""These need no delimiters around them."""
_CONTENT = {
    "$": re.compile(r"(?:[^$\\\n]|\\.?)*+"),
    "$$": re.compile(r"(?:[^$\\]|\\.?|\$(?!\$))*+", re.S),
    "\\(": re.compile(r"(?:[^\\]|\\(?![()]).?)*+", re.S),
    "\\[": re.compile(r"(?:[^\\]|\\(?![\[\]]).?)*+", re.S),
}
_TEX_SIGN = r"\\[A-Za-z]|[=^]|(?<![A-Za-z]{3})_"
_TEX = re.compile(_TEX_SIGN)
# Whichever comes first decides, so that a price is known to be one as soon as a word follows it.
_TEX_OR_PROSE = re.compile(
    rf"(?P<tex>{_TEX_SIGN})|[^\s+*/<>-]\s+(?:[^\W\d_]{{2}}|-[a-z]{{4}})|^\s+-[a-z]{{4}}|\*\*|[`\"{UNSPACED}]"
    r"|^ ?[0-9][\w.,/-]*\s+(?:\w|\([A-Z])"
)
_CODE = re.compile(
    r"""
      \\[dswDW](?![A-Za-z]) | (?<!\\right)(?<!\\left)\.[*+] | \[(?:\^|a-z|A-Z|0-9) | \w\w\\\|\w\w   # Patterns
    | ^env: | ^[A-Z_]{4,}[\\=] | `                                                                  # Shells
    """,
    re.X,
)
_LOOSE_END = re.compile(r"(?<![\\^_])[-+*/=,;:(\[{]\Z")
_AFTER_DOLLAR = re.compile(r"(?:th|st|nd|rd|s)\b|(?![A-Za-z0-9_{$]|\([a-z])")
_BEFORE_AMOUNT = re.compile(r"(?<=[A-Z ])\$ [0-9]")  # $5 (R$ 25)
_OPERATION = re.compile(r"[\w)] ?[+<>] ?[\w(]|[\w)] [-*/] [\w(]")
_ONE_WORD = re.compile(r",? [^\W\d_]{2,} ")  # From $$ to $$$
_LAST_WORD = re.compile(r"\S*\Z")
_DISPLAY_DELIMITER = re.compile(r"(`+).*?\1|\\\\|\\\$|\$+|\\[\[\]]")


class Formula(NamedTuple):
    tex: str
    end: int
    display: bool
    """It is meant to stand on a line of its own."""


def find_formula(source: str, start: int) -> tuple[Formula | None, bool]:
    """The formula whose delimiter starts here, if any, and whether more text could still make one of it."""
    if environment := _ENVIRONMENT.match(source, start):
        return _environment(source, start, f"\\end{{{environment[1]}}}")
    if not (found := _OPENER.match(source, start)):
        return None, False
    opener, closer = found[0], _CLOSERS[found[0]]
    content = _CONTENT[opener].match(source, found.end(), found.end() + LONGEST_FORMULA)
    assert content
    tex, end = content[0], content.end() + len(closer)
    displayed = opener in ("$$", "\\[")
    starts_line = source[start - 1] == "\n"
    if not (displayed and starts_line and tex.lstrip(" ").startswith("\n")):
        first = _TEX_OR_PROSE.search(tex)
        if (first and not first["tex"]) or _CODE.search(tex):
            return None, False
    if not source.startswith(closer, content.end()):
        return None, content.end() == len(source)
    if opener == "$" and not _is_between_dollars(tex, source, end):
        return None, bool(_LAST_WORD.match(source, end))
    if opener[0] == "$" and _ONE_WORD.fullmatch(tex):
        return None, False
    if opener == "\\[" and tex == tex.strip() and not (_TEX.search(tex) or _OPERATION.search(tex)):
        return None, False  # Escaped brackets, as in \[1\].
    if not any(character.isalnum() for character in tex) and (opener == "$$" or not tex.strip(" \n.")):
        return None, False
    return Formula(tex.strip(), end, displayed and (starts_line or "\n" in tex)), False


def _environment(source: str, start: int, closer: str) -> tuple[Formula | None, bool]:
    at = source.find(closer, start, start + LONGEST_FORMULA)
    if at < 0:
        return None, True
    return Formula(source[start : at + len(closer)], at + len(closer), True), False


def _is_between_dollars(tex: str, source: str, end: int) -> bool:
    if tex[0].isspace() != tex[-1].isspace() or _LOOSE_END.search(tex.rstrip()[-2:]):
        return False
    if tex.lstrip()[:1].isdigit() and _BEFORE_AMOUNT.match(source, end - 1):
        return False
    return bool(_AFTER_DOLLAR.match(source, end))


def awaited_closer(line: str, awaited: str, *, in_list: bool) -> str:
    """The delimiter that a displayed formula still needs after this line, given the one it needed before."""
    if not awaited and line.startswith("\\begin") and (environment := _ENVIRONMENT.match(f"\n{line}", 1)):
        awaited = f"\\end{{{environment[1]}}}"
    if awaited.startswith("\\end"):
        return "" if awaited in line else awaited
    if "$$" not in line and "\\[" not in line and "\\]" not in line:
        return awaited
    for found in _DISPLAY_DELIMITER.finditer(line):
        if found[0] == awaited:
            awaited = ""
        elif not awaited and found[0] in ("$$", "\\["):
            rest = line[found.end() :]
            # At the end of a list item, `$$` is usually how expensive something is.
            rating = found[0] == "$$" and in_list and found.start() > 0
            if _TEX.search(rest) or not (rest.strip() or rating):
                awaited = _CLOSERS[found[0]]
    return awaited
