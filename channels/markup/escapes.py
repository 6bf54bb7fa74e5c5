"""Which backslashes are escapes. Those of Windows paths and regular expressions are content."""

import re

_NEARBY = 60
_ESCAPE = re.compile(r"\\(?:[*_`~|$\[\]<>#&]|!(?=\[))|(?<=\n)\\[-+=]|(?<=\d)\\[.)](?!\S)")
_WORD_END = re.compile(r"\S*")
_PATH_OR_PATTERN = re.compile(
    r"""
      \\[A-Za-z0-9] | \\[.(){}+?/\\].      # Another backslash in the word escapes nothing.
    | :\\ | %\\ | ^\.\.?\\                 # C:\_data, %TEMP%\*, .\_build
    | ^\^ | \.[*+](?!\*) | \[\^ | \][+{]   # ^\[.*\]
    | ¯\\                                  # The shrug needs its arm.
    """,
    re.X,
)
_PATH_WITH_SPACES = re.compile(r"\b[A-Za-z]:\\(?:[^\s,;]+ (?!\\)){0,3}[^\s,;]+\Z")


def is_escape(source: str, at: int) -> bool:
    """Only a character that would otherwise be markup is escaped, and only in a word that is no path or pattern."""
    if not _ESCAPE.match(source, at):
        return False
    start = max(at - _NEARBY, 0)
    word_end = _WORD_END.match(source, at + 1, at + _NEARBY)
    assert word_end
    word = source[start : at + 1].split()[-1] + word_end[0]
    drive = source.rfind(":\\", start, at)
    return not _PATH_OR_PATTERN.search(word) and not (drive > 0 and _PATH_WITH_SPACES.match(source, drive - 1, at))
