"""Puts a YAML syntax error in plain words, at the line that caused it."""

import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError

QUOTE_IT = 'put a value that starts with {0} in quotes: "{0}…"'
_VALUE_START = r"(?:^\s*|[-:]\s+|[\[{,]\s*)"
HINTS = {
    "^```": "remove this Markdown code fence, and the one at the end",
    r"^ *[\t\xa0]|[:-] *[\t\xa0]|\t *#": "YAML takes no tabs or non-breaking spaces here; use ordinary spaces",
    _VALUE_START + r"\*": 'an unquoted * starts a YAML alias; quote it: "*"',
    _VALUE_START + r"([@!]|(?<=[\[,])#|(?<=, )#)\S": QUOTE_IT,
    r'"[^"]*\\[^"\\nt]': "in double quotes a backslash starts an escape; use single quotes",
    r"^\s*\w+(:[^\s:]|\s*=)": "write `key: value`, with a space after the colon",
    r"^\s*\w+: +[^\s\"'\[{].*:(\s|$)": "put a value that holds a colon in quotes",
}
"""Slips that are common and that the parser's own message does not explain. A group's text fills the hint."""


def explain(error: Any, lines: list[str]) -> tuple[str, int]:
    """Gives the message and the line's number."""
    marks = [mark.line for mark in (error.problem_mark, error.context_mark) if mark]
    noticed_at = marks[0]
    if "escape" not in (error.problem or "") and (opened_at := _open_quote(lines[:noticed_at])) is not None:
        return "a quote opens on this line and is not closed here; add the closing quote", opened_at + 1
    unclosed = any(kind in (error.context or "") for kind in ("flow", "quoted", "simple key"))
    likely_at = marks[-1] if unclosed else noticed_at
    for index in (noticed_at, likely_at, max(likely_at - 1, 0)):
        line = lines[index][:1000] if index < len(lines) else ""
        for pattern, hint in HINTS.items():
            if found := re.search(pattern, line):
                return hint.format(*found.groups()), index + 1
    # The parser quotes pieces of the file, and a long one could be a secret.
    problem = re.sub(r"'[^'<]{16,}'", "…", error.problem or "")
    hint = "check this line's quotes, brackets and colon" if unclosed else "check the indentation here and above"
    return f"not valid YAML ({problem}); {hint}", likely_at + 1


def _open_quote(lines: list[str]) -> int | None:
    """The index of the line on which a quote opens that is still open after the last of `lines`.

    A quoted value may span lines, so the parser notices a missing quote only at the next one, which can be far away.
    """
    try:
        list(YAML(typ="safe", pure=True).scan("\n".join(lines)))
    except MarkedYAMLError as error:
        if "quoted scalar" in (error.context or ""):
            return int(error.context_mark.line)
    return None
