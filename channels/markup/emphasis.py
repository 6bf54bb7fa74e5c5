"""Which runs of `*`, `_` and `~` are emphasis.

The rules are stricter than CommonMark's, because models also write products, globs, identifiers and regular
expressions outside code. A run that could be either stays in the text. They are looser in one respect: a script that
puts no spaces between words may have emphasis that begins or ends with punctuation.

Each pattern is matched at the start of a run, in a source that has at least one character before the run.
"""

import re

UNSPACED = "\u0e00-\u0eff\u1000-\u11ff\u1780-\u17ff\u2e80-\ud7ff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff"
"""Chinese, Japanese, Korean, Thai and their neighbours, as the inside of a character class."""

_WIDE_SIGN = r"[^\w\0-\x7f]"  # Typographic quotes, dashes, emoji and the like.
_BEFORE_WORD = rf"""(?:(?<=[\s(\["'>:*_~])|(?<={_WIDE_SIGN}))"""
_AFTER_WORD = rf"""(?:\Z|[\s,;:!?)\["'<*_~\]]|{_WIDE_SIGN}|\.(?![A-Za-z0-9])|-(?![0-9]))"""

_NEVER_EMPHASIS = re.compile(
    r"""
      \*{4} | _{4} | ~{3}
    | (?<=")[*_~]+" | (?<=')[*_~]+'          # "*"
    | (?<=/)\*+/                             # src/**/test
    | (?<!\S)\*\*/(?:\*|[^\s*]+/\*\*)        # **/*.py, **/build/**
    | \*\*\*[-@] | (?<=-)\*+-                # ***-**-1234
    | (?<!\S)\*[^\s*]+\*\.[A-Za-z0-9]        # *test*.log
    | (?<=[A-Za-z0-9_]\()\*+[A-Za-z_]        # print(*items)
    | (?<![\w*])(?:\*args|\*\*kwargs)\b(?!\*)
    """,
    re.X,
)
_OPENS_STAR = re.compile(rf"(?:{_BEFORE_WORD}|(?<=[{UNSPACED}])|(?<=\*/))\*(?:\.\.\.|[^\s.,/\\)\]}}:;=?+|^_])")
_CLOSES_STAR = re.compile(rf"(?<![\s(\[{{/=|^<@_-])\*(?:{_AFTER_WORD}|[{UNSPACED}]|/\*\w)")
_OPENS_DOUBLE = re.compile(
    rf"""
      (?<![\w)\]/\\]) [*~]++ [^\s,)\]}}]
    | (?<=[_{UNSPACED}\u0590-\u06ff]) [*~]++ \S    # Hebrew and Arabic join short words to the next.
    | (?<=/) [*~]++ \w
    | [*~]++ [{UNSPACED}“‘]
    | (?<=[^\W\d]) \*\* [^\W\d]{{2,}} \*\*         # un**believ**able, but not x**n
    """,
    re.X,
)
_CLOSES_DOUBLE = re.compile(
    r"(?<![\s(\[{])(?!(?<=[A-Za-z0-9)])\*+-?[0-9]|(?<=[0-9])\*+\(\w[-+*/]|(?<=[a-z])\*\*\*[a-z])"
)
_OPENS_UNDERSCORE = re.compile(rf"""{_BEFORE_WORD}_++(?:[\w*~`$(\["']|{_WIDE_SIGN})""")
_CLOSES_UNDERSCORE = re.compile(rf"(?<![\s(\[{{/\\])_++(?!\*\.){_AFTER_WORD}")
_NAME = re.compile(r"(?<![A-Za-z0-9])(?:__(?![A-Z][a-z]+__)[^\W_]++__(?!_)|__?[^\W_]++_+[^\W_]\w*)", re.ASCII)
_ONLY_SIGNS = re.compile(r"[!-/:-@\[-_{-~]*")
_BEFORE_QUOTATION = re.compile(r"(?<=[，、])[*~]+[「『“《（【]")
_LONE_STAR = re.compile(r"(?<!\*)\*(?!\*|\Z)")
_POINTER = re.compile(r" \*\w+,? \Z")
_SPACE = re.compile(r"\s")


def name_end(source: str, start: int) -> int:
    """Where a name such as `__init__` or `_last_id` ends, or 0 if none starts here. `__Note__` is bold."""
    found = _NAME.match(source, start)
    return found.end() if found else 0


def roles(source: str, start: int, run: str) -> tuple[bool, bool]:
    """Whether the run may open emphasis, and whether it may close it."""
    if run == "~" or _NEVER_EMPHASIS.match(source, start):
        return False, False
    if run[0] == "_":
        opens, closes = _OPENS_UNDERSCORE, _CLOSES_UNDERSCORE
    elif run == "*":
        opens, closes = _OPENS_STAR, _CLOSES_STAR
    else:
        opens, closes = _OPENS_DOUBLE, _CLOSES_DOUBLE
    may_close = closes.match(source, start) and not _BEFORE_QUOTATION.match(source, start)
    return bool(opens.match(source, start)), bool(may_close)


def is_likely(source: str, start: int, run: str) -> bool:
    """Whether a run that may open emphasis should be shown as such before its partner has arrived.

    An underscore more often starts a name, and one star among several a pointer or a glob.
    """
    if run[0] == "_" or source.startswith("/", start + len(run)):
        return False
    if run != "*":
        return True
    others = _LONE_STAR.search(source, start + 1) or _POINTER.search(source, max(start - 40, 0), start)
    return not others and not source[start - 1].isalnum()


def is_pair(source: str, opener: tuple[int, int], closer: tuple[int, int]) -> bool:
    """Whether two runs that may open and close, given by their ranges, are emphasis around what lies between them."""
    before, content, after = source[opener[0] - 1], source[opener[1] : closer[0]], source[closer[1] : closer[1] + 1]
    single = closer[1] - closer[0] == 1
    if _ONLY_SIGNS.fullmatch(content):  # A masked number, as in ***-**-1234.
        return bool(content) and not single and not after.strip()
    if single:  # Between three words of an unspaced script, two stars are as likely a product.
        between_letters = (content[0] + content[-1] + (after or " ")).isalnum()
        return not (before.isalnum() and (between_letters or _SPACE.search(content)))
    inside_word = (content[-1] + after).isascii() and content[-1].isalnum() and after.isalnum()
    return not (inside_word and content.isascii() and _SPACE.search(content))  # **S**pecific, but not **a or x**n
