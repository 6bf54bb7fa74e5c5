"""Reads the text of a paragraph or a cell into spans, in one pass from left to right.

A character that may be markup is handed to the method for its kind, which either takes it or leaves it in the text.
An opening marker goes into the output as ordinary text and onto a stack. Only when its partner arrives is it taken out
and turned into a mark, so whatever finds no partner is shown as it was typed. The same stack tells where a growing text
can be cut: at white space where nothing is open, more text cannot change what came before.

A CommonMark library would not do here. Its rules eat the stars of `12*5*3`, and it cannot say what is still open.
"""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from channels.markup import emphasis, links
from channels.markup.escapes import is_escape
from channels.markup.formulas import find_formula
from channels.markup.pieces import BOLD, CODE, DISPLAY, ITALIC, MATH, STRIKE, Spans, TextSpan, merged, with_mark

_MOST_OPEN = 8  # Beyond this, the oldest open marker stays text.
_TOKEN = re.compile(r"(?=[\\$<&\[\]`*_~:])(?:\\+|\$+|`+|\*+|_+|~+|://|<(?=\w)|&(?=[#\w])|\[+|\])")
_LAST_GAP = re.compile(r".*[^ \t\n]([ \t\n]+)", re.S)
_SPACE_AT_LINE_END = re.compile(r"(?<![ \t])[ \t]+\n")
_BREAK = re.compile(r"<br ?/?>[ \t]*", re.I)
_MENTIONED_BREAK = re.compile(r"""(?:(?<=\w )|(?<=[("'“]))<br ?/?>[ .,;:?)"'”]""", re.I)
_HALF_TAG = re.compile(r"<(?:(?P<address>https?:[^\s>]*)|b|br ?/?)\Z")


class Cut(NamedTuple):
    """White space at which the text can be divided, as a range of the source, and the spans on each side of it."""

    start: int
    end: int
    before: Spans
    after: Spans
    emphasis: tuple[str, ...]
    """The markers that are taken to be open across it."""


@dataclass(slots=True)
class _Opener:
    marker: str
    """What is left of it to be paired."""
    start: int
    end: int
    index: int
    """Its place among the spans."""


class _Plain(NamedTuple):
    """Text without markup, where a cut may be looked for."""

    start: int
    end: int
    place: int
    """Among the spans."""
    open_since: int
    """Where the newest markup that is open here starts, or 0 if none is."""


class Inline:
    def __init__(
        self,
        source: str,
        linkable: re.Pattern[str],
        *,
        line_start: bool = False,
        growing: bool = False,
        cell: bool = False,
        literal: bool = False,
        inside: tuple[str, ...] = (),
        overdue: int = 0,
    ) -> None:
        """With `growing`, markup that is open at the end is closed for now. With `literal`, nothing is markup.

        The source begins `inside` the emphasis of these markers. What is opened in its first `overdue` characters is no
        longer waited for: likely emphasis is taken as meant, and anything else stays text.
        """
        self._source = source = ("\n" if line_start else " ") + source  # So every token has a character before it.
        self._linkable = linkable
        self._growing = growing
        self._cell = cell
        self._overdue = overdue
        self._spans = [TextSpan("") for _ in inside]
        self._open = [_Opener(marker, 0, 1, index) for index, marker in enumerate(inside)]
        self._plain: list[_Plain] = []
        self._undecided = 0  # Where the last code span, formula or link starts whose end may still come.
        self._unpaired_ticks: set[str] = set()
        self._taken = position = 1
        while not literal and (token := _TOKEN.search(source, position)):
            _READERS[token[0][0]](self, token.start(), token[0])
            position = max(self._taken, token.end())
        self._take(len(source), len(source))
        self._assumed = self._assume_overdue_emphasis()
        if growing:
            self._close_for_now()

    @property
    def spans(self) -> Spans:
        return merged(self._spans)

    @property
    def open_emphasis(self) -> tuple[str, ...]:
        return tuple(opener.marker for opener in self._assumed)

    def cut(self) -> Cut | None:
        """The last cut that more text cannot put inside markup."""
        for start, end, index, open_since in reversed(self._plain):
            if open_since <= self._overdue and (found := _LAST_GAP.match(self._source, start - 1, end)):
                gap_start, gap_end = found.span(1)
                marks = self._spans[index].marks
                before = merged([*self._spans[:index], self._text(start, gap_start, marks)])
                after = merged([self._text(gap_end, end, marks), *self._spans[index + 1 :]])
                markers = tuple(opener.marker for opener in self._assumed if opener.index < index)
                return Cut(gap_start - 1, gap_end - 1, before, after, markers)
        return None

    def _text(self, start: int, end: int, marks: tuple[str, ...] = ()) -> TextSpan:
        text = self._source[start:end]
        return TextSpan(_SPACE_AT_LINE_END.sub("\n", text) if " \n" in text else text, marks)

    def _take(self, start: int, end: int, *spans: TextSpan) -> None:
        """Put out the text up to `start`, and then `spans` in place of the source from there to `end`."""
        if self._taken < start:
            open_since = max(self._open[-1].start if self._open else 0, self._undecided)
            self._plain.append(_Plain(self._taken, start, len(self._spans), open_since))
            self._spans.append(self._text(self._taken, start))
        self._spans += spans
        self._taken = end

    def _wait(self, start: int) -> None:
        self._take(start, start)
        self._undecided = start

    def _push(self, marker: str, start: int, end: int) -> None:
        self._take(start, end, TextSpan(marker))
        self._open.append(_Opener(marker, start, end, len(self._spans) - 1))
        del self._open[:-_MOST_OPEN]

    def _forbid_cuts_inside(self, opener: _Opener) -> None:
        while self._plain and self._plain[-1].place > opener.index:
            self._plain.pop()

    def _backslash(self, start: int, run: str) -> None:
        source = self._source
        if len(run) > 1 or self._formula(start):
            return
        if self._growing and start + 1 == len(source):
            self._take(start, start + 1)
        elif self._undecided != start and is_escape(source, start):
            self._take(start, start + 2, TextSpan(source[start + 1]))

    def _dollar(self, start: int, run: str) -> None:
        self._formula(start)

    def _formula(self, start: int) -> bool:
        formula, undecided = find_formula(self._source, start)
        if formula:
            self._take(start, formula.end, TextSpan(formula.tex, (DISPLAY if formula.display else MATH,)))
        elif undecided:
            self._wait(start)
        return formula is not None

    def _code(self, start: int, ticks: str) -> None:
        source, inside = self._source, start + len(ticks)
        if ticks not in self._unpaired_ticks:
            closer = source.find(ticks, inside)
            while closer > 0 and (found := _TOKEN.match(source, closer)) and found[0] != ticks:
                closer = source.find(ticks, found.end())
            if closer > 0:
                self._take(start, closer + len(ticks), _code_span(source[inside:closer]))
                return
        self._unpaired_ticks.add(ticks)
        self._wait(start)
        if self._growing:
            self._take(start, len(source), _code_span(source[inside:].rstrip("`").strip()))

    def _angle(self, start: int, sign: str) -> None:
        source = self._source
        if found := _BREAK.match(source, start):
            if self._cell or not _MENTIONED_BREAK.match(source, start):
                self._take(start, found.end(), TextSpan("" if source.startswith("\n", found.end()) else "\n"))
        elif found := links.AUTOLINK.match(source, start):
            address = found[1] or f"mailto:{found[2]}"
            self._take(start, found.end(), *links.link([TextSpan(found[0][1:-1])], address, self._linkable))
        elif found := _HALF_TAG.match(source, start):
            self._wait(start)
            if self._growing:
                self._take(start, found.end(), TextSpan(found["address"] or ""))

    def _entity(self, start: int, sign: str) -> None:
        if found := links.ENTITY.match(self._source, start):
            self._take(start, found.end(), TextSpan(links.decoded(found[0])))

    def _url(self, colon: int, sign: str) -> None:
        if (found := links.bare_url(self._source, colon)) and found[0] >= self._taken:
            address = self._source[found[0] : found[1]]
            self._take(*found, TextSpan(address, (address,) if links.can_link(address, self._linkable) else ()))

    def _open_bracket(self, start: int, run: str) -> None:
        source = self._source
        if source[start - 1] == "!" and start > self._taken and not source[start - 2].isalnum():
            self._push("![", start - 1, start + 1)
            start, run = start + 1, run[1:]
        for at in range(start, start + len(run))[-2:]:
            self._push("[", at, at + 1)

    def _close_bracket(self, start: int, sign: str) -> None:
        source = self._source
        depth = next((n for n in reversed(range(len(self._open))) if self._open[n].marker[-1] == "["), None)
        if depth is None:
            return
        opener, target = self._open[depth], links.TARGET.match(source, start + 1)
        self._take(start, start)
        address = links.address_of(target, after_word=self._follows_word(opener)) if target else None
        if target and address is not None:
            self._forbid_cuts_inside(opener)
            self._spans[opener.index :] = links.link(self._spans[opener.index + 1 :], address, self._linkable)
            self._take(start, target.end(), TextSpan(f" ({target['title'][1:-1]})" if target["title"] else ""))
            del self._open[depth:]
            return
        if links.HALF_TARGET.match(source, start + 1):
            self._wait(start)
            if self._growing and self._looks_like_label(opener):
                self._take(start, len(source))
                return
        del self._open[depth]

    def _follows_word(self, opener: _Opener) -> bool:
        before = self._source[opener.start - 1]
        return before.isascii() and (before.isalnum() or before in "_)]^\\")

    def _looks_like_label(self, opener: _Opener) -> bool:
        return not self._follows_word(opener) and not self._source[opener.end : opener.end + 1].isdigit()

    def _emphasis(self, start: int, run: str) -> None:
        source, end = self._source, start + len(run)
        if run[0] == "_" and (name_end := emphasis.name_end(source, start)):
            self._take(start, name_end, TextSpan(source[start:name_end]))
            return
        opens, closes = emphasis.roles(source, start, run)
        left = run
        while closes and left and (depth := self._partner(left, start, end)) is not None:
            self._take(start, end)
            opener = self._open[depth]
            used = min(len(opener.marker), len(left), 2)
            self._mark(opener, used)
            self._forbid_cuts_inside(opener)
            left = left[used:]
            del self._open[depth + bool(opener.marker) :]
        if self._growing and end == len(source) and self._may_be_half_a_marker(start, run):
            self._take(start, end)
        elif left and opens:
            self._push(left, start, end)
        elif left != run:
            self._take(start, end, TextSpan(left))

    def _partner(self, run: str, start: int, end: int) -> int | None:
        """The place on the stack of the marker that this run closes. Only a run of three is split."""
        for depth in reversed(range(len(self._open))):
            opener = self._open[depth]
            if opener.marker[0] == run[0] and (opener.marker == run or 3 in (len(opener.marker), len(run))):
                if emphasis.is_pair(self._source, (opener.start, opener.end), (start, end)):
                    return depth
                if len(run) == 1:
                    del self._open[depth]
                return None
        return None

    def _mark(self, opener: _Opener, length: int) -> None:
        """Turn this many characters of the marker into a mark on all that follows it."""
        mark = STRIKE if opener.marker[0] == "~" else BOLD if length == 2 else ITALIC
        opener.marker = opener.marker[length:]
        self._spans[opener.index :] = [TextSpan(opener.marker), *with_mark(mark, self._spans[opener.index + 1 :])]

    def _may_be_half_a_marker(self, start: int, run: str) -> bool:
        awaited = any(opener.marker[0] == run[0] for opener in self._open)
        return len(run) <= 3 and run[0] != "_" and (awaited or self._source[start - 1] in " \n[*~")

    def _close_for_now(self) -> None:
        for opener in reversed(self._open):
            if opener.marker[-1] == "[":
                if self._looks_like_label(opener):
                    self._spans[opener.index] = TextSpan("")
            elif emphasis.is_likely(self._source, opener.start, opener.marker):
                self._close(opener)

    def _assume_overdue_emphasis(self) -> list[_Opener]:
        assumed = []
        for opener in reversed(self._open):
            starts_line = opener.start == 0 or self._source[opener.start - 1] == "\n"
            likely = opener.marker[-1] != "[" and (starts_line or opener.marker == "**")
            if likely and opener.start <= self._overdue:
                assumed.append(replace(opener))
                self._close(opener)
        self._open = [opener for opener in self._open if opener.marker]
        return assumed[::-1]

    def _close(self, opener: _Opener) -> None:
        while opener.marker:
            self._mark(opener, min(len(opener.marker), 2))


def _code_span(text: str) -> TextSpan:
    text = text.replace("\n", " ")
    padded = text.startswith(" ") and text.endswith(" ") and text.strip(" ")
    return TextSpan(text[1:-1] if padded else text, (CODE,))


_READERS = {
    "\\": Inline._backslash,
    "$": Inline._dollar,
    "`": Inline._code,
    "<": Inline._angle,
    "&": Inline._entity,
    ":": Inline._url,
    "[": Inline._open_bracket,
    "]": Inline._close_bracket,
    "*": Inline._emphasis,
    "_": Inline._emphasis,
    "~": Inline._emphasis,
}
