"""Inline Markdown whose end has not arrived: what is still open, and how to close it for now."""

import re
from typing import NamedTuple

from channels.markup.inline import URL_TAIL

_MOST_OPEN = 4  # More open markers than this are not meant as emphasis.
_TARGET = r"\((?:[^\s()]|\([^\s()]*+\)?)*+(?:\s+(?:\"[^\"\n]*+\"?|'[^'\n]*+'?)?)?"
_TOKEN = re.compile(
    rf"(?=[\\`:\]\[*_~<])(?:\\.|(?P<ticks>`++).+?(?<!`)(?P=ticks)(?!`)|{URL_TAIL}"
    rf"|(?P<code>`+)|(?P<half>\](?:{_TARGET})?\Z)|(?P<shut>\](?:{_TARGET}\))?)|(?P<bracket>\[)"
    r"|(?P<angle><(?=https?:[^\s>]*\Z))|(?P<run>\*+|_+|~~+))",
    re.S,
)
_LAST_GAP = re.compile(r".*[^ \t\n\\]([ \t\n]+)", re.S)


class _Opener(NamedTuple):
    marker: str
    at: int
    likely: bool
    """Unlike the star in `2*3` or the bracket in `a[0`."""


class Unfinished:
    """A quick estimate from one pass over the markers. The parser has the last word on what it produces."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._open: list[_Opener] = []
        self._end = len(source)
        self.gap = (0, 0)
        """The span of the last white space outside all markup: what comes before it can be parsed alone."""
        self.emphasized_gap = (0, 0)
        """The same, inside nothing but emphasis."""
        position = 0
        for token in _TOKEN.finditer(source):
            if position < token.start():
                self._pass(position, token.start())
            position = token.end()
            if not self._take(token):
                return
        self._pass(position, len(source))

    @property
    def emphasis(self) -> str:
        """The markers that would reopen the open emphasis."""
        markers = [opener.marker for opener in self._open if opener.likely and opener.marker[0] in "*_~"]
        return "".join(markers) if len(markers) <= _MOST_OPEN else ""

    def closed(self) -> str:
        """The source with emphasis and code closed, and half a link reduced to its label."""
        source, code = self._source[: self._end], ""
        for marker, at, likely in reversed(self._open[-_MOST_OPEN:]):
            if marker[0] == "`":
                content = source[at + len(marker) :].rstrip("`")
                source, code = source[:at], marker + content + marker if content.strip() else ""
            elif marker in "[<" and likely:
                source = source[:at].removesuffix("!") + source[at + 1 :]
        if code:
            return source + code + self.emphasis[::-1]
        # A marker at the very end may be half of a longer one: drop it, and close what is open without it.
        source = _without_loose_end(source)
        return source + (self if source == self._source else Unfinished(source)).emphasis[::-1]

    def _pass(self, start: int, end: int) -> None:
        if all(opener.marker != "[" for opener in self._open[-_MOST_OPEN:]) and (
            found := _LAST_GAP.match(self._source, max(start - 1, 0), end)
        ):
            self.emphasized_gap = found.span(1)
            self.gap = self.gap if self._open else self.emphasized_gap

    def _take(self, token: re.Match[str]) -> bool:
        start, end = token.span()
        before, after = self._source[start - 1 : start] or " ", self._source[end : end + 1] or " "
        match token.lastgroup:
            case "code" | "angle":
                self._open.append(_Opener(token[0], start, True))
                return False
            case "bracket":
                self._open.append(_Opener("[", start, not before.isalnum()))
            case "half" if (index := self._find("[")) is not None and (self._open[index].likely or token[0] != "]"):
                self._open[index] = self._open[index]._replace(likely=True)
                self._end = start
            case "shut" | "half" if (index := self._find("[")) is not None:
                del self._open[index : None if token[0] != "]" else index + 1]
            case "run":
                self._emphasis(token[0], start, before, after)
        return True

    def _emphasis(self, run: str, at: int, before: str, after: str) -> None:
        opens = not after.isspace() and (after.isalnum() or not before.isalnum())
        closes = not before.isspace() and (before.isalnum() or not after.isalnum())
        if run[0] == "_" and before.isalnum() and after.isalnum():
            return
        while closes and run and (index := self._find(run[0])) is not None:
            opener = self._open[index]
            if opens and len(opener.marker) + len(run) == 3:
                break
            left, run = opener.marker[len(run) :], run[len(opener.marker) :]
            self._open[index:] = [opener._replace(marker=left)] if left else []
        if opens and run:
            self._open.append(_Opener(run, at, len(run) <= 3 and (len(run) > 1 or not before.isalnum())))

    def _find(self, sign: str) -> int | None:
        for index in reversed(range(len(self._open))[-2 * _MOST_OPEN :]):
            if self._open[index].marker[0] == sign:
                return index
        return None


def _without_loose_end(source: str) -> str:
    kept = source.rstrip(" \t\n*_~")
    escaping = (len(kept) - len(kept.rstrip("\\"))) % 2
    if escaping and source[len(kept) : len(kept) + 1].strip():
        return source[: len(kept) + 1]
    return kept[:-1].rstrip() if escaping else kept
