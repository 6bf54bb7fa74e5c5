"""A paragraph or code block that is being read. However long it is, it is handed on in pieces of bounded size."""

import re
from dataclasses import dataclass

from channels.markup.inline import Cut, Inline
from channels.markup.maths import as_unicode
from channels.markup.pieces import CODE, DISPLAY, ITALIC, MATH, Box, Path, Piece, Spans, TextSpan, with_mark
from channels.markup.renderer import Renderer

_PIECE = 300
_LONGEST_PARAGRAPH = 1500  # Up to here a paragraph is parsed in one piece.
_LONGEST_WAIT = 3000  # How far a marker's partner is waited for.
_RECENT = 1000  # When older markers are given up, those this close to the end still wait.
_FORCED_CUT = re.compile(r".*([ \t\n]|(?=[@<]))", re.S)  # Never inside something that must be defused.


@dataclass
class Leaf:
    """Fields hold only values that are never changed in place, so a shallow copy is a snapshot."""

    path: Path
    join: str
    renderer: Renderer
    text: str = ""

    def add(self, text: str) -> list[Piece]:
        """Take a line break and a line, or more of the last line."""
        raise NotImplementedError

    def end(self) -> list[Piece]:
        raise NotImplementedError

    def preview(self, *, mid_line: bool) -> list[Piece]:
        """End it for one frame, although more may come."""
        raise NotImplementedError


@dataclass
class Prose(Leaf):
    literal: bool = False
    started: bool = False
    """Part of it has been handed on."""
    emphasis: tuple[str, ...] = ()
    """The markers of emphasis that was open for so long that part of it has been handed on."""
    due: int = _LONGEST_PARAGRAPH
    """The length at which `drain` next looks for a cut."""

    def add(self, text: str) -> list[Piece]:
        # The newest line is kept, as the next may make it a table's header.
        pieces = self.drain()
        self.text += text if self.started or self.text else text.removeprefix("\n")
        return pieces

    def drain(self) -> list[Piece]:
        """Hand on the settled part of a long paragraph."""
        length = len(self.text)
        if length < self.due:
            return []
        overdue = length > _LONGEST_WAIT
        cut = self._read(self.text, overdue=length - _RECENT if overdue else 0).cut()
        if cut and length - cut.end <= _LONGEST_WAIT:
            pieces = self._hand_on(cut)
        elif overdue:
            found = _FORCED_CUT.match(self.text, length - 100)
            start, end = found.span(1) if found else (length - 20, length - 20)
            head = self._read(self.text[:start], overdue=start)
            pieces = self._hand_on(Cut(start, end, head.spans, (), head.open_emphasis))
        else:
            pieces = []
        # Text that cannot be cut is not parsed again until it is overdue.
        self.due = _PIECE + (len(self.text) if len(self.text) < _PIECE else _LONGEST_WAIT)
        return pieces

    def end(self) -> list[Piece]:
        return self._pieces(_stripped(self._read(self.text.rstrip(" \t\n")).spans))

    def preview(self, *, mid_line: bool) -> list[Piece]:
        self.text += "" if mid_line else "\n"
        inline = self._read(self.text, growing=True)
        cut = inline.cut()
        pieces = self._hand_on(cut) if cut else []
        return pieces + self._pieces(_stripped(cut.after if cut else inline.spans), settled=False)

    def _read(self, source: str, *, growing: bool = False, overdue: int = 0) -> Inline:
        line_start = self.path[-1].kind in ("paragraph", "lead") and (not self.started or self.join == "\n")
        return Inline(
            source,
            self.renderer.linkable,
            line_start=line_start,
            growing=growing,
            literal=self.literal,
            inside=self.emphasis,
            overdue=overdue,
        )

    def _hand_on(self, cut: Cut) -> list[Piece]:
        pieces = self._pieces(cut.before)
        gap = self.text[cut.start : cut.end]
        self.join = "\n" if "\n" in gap else gap
        self.text = self.text[cut.end :]
        self.started = True
        self.emphasis = cut.emphasis
        return pieces

    def _pieces(self, spans: Spans, *, settled: bool = True) -> list[Piece]:
        if self.literal:  # A note may pass, so it is never settled.
            spans, settled = with_mark(ITALIC, spans), False
        elif self.path[-1].kind == "heading":
            spans = tuple(TextSpan(text.replace("\n", " "), marks) for text, marks in spans)
        if any(DISPLAY in span.marks for span in spans):
            return [piece._replace(settled=settled) for piece in self._around_formulas(spans)]
        return [Piece(self.path, self.join, spans, settled=settled)] if spans else []

    def _around_formulas(self, spans: Spans) -> list[Piece]:
        """A displayed formula interrupts the paragraph, unless it can be shown as a line of text."""
        parts: list[tuple[Path, Spans]] = []
        text: list[TextSpan] = []
        for span in spans:
            if DISPLAY not in span.marks:
                text.append(span if text or not parts else TextSpan(span.text.lstrip(), span.marks))
            elif not self.renderer.has_maths and as_unicode(span.text):
                text.append(TextSpan(span.text, (*span.marks[:-1], MATH)))
            else:
                kind, marks = (Box("formula"), (MATH,)) if self.renderer.has_maths else (Box("code"), ())
                parts += [(self.path, _stripped(tuple(text))), ((*self.path[:-1], kind), (TextSpan(span.text, marks),))]
                text = []
        parts = [(path, spans) for path, spans in (*parts, (self.path, tuple(text))) if any(s.text for s in spans)]
        return [Piece(path, "\n" if index else self.join, spans) for index, (path, spans) in enumerate(parts)]


def _stripped(spans: Spans) -> Spans:
    """Without white space at the end."""
    while spans and CODE not in spans[-1].marks and spans[-1].text[-1:] in ("", " ", "\t", "\n"):
        text = spans[-1].text.rstrip(" \t\n")
        spans = (*spans[:-1], TextSpan(text, spans[-1].marks)) if text else spans[:-1]
    return spans


@dataclass
class Code(Leaf):
    """`text` starts with a line break unless it continues a line."""

    started: bool = False

    def add(self, text: str) -> list[Piece]:
        pieces = []
        if len(self.text) >= _PIECE:
            # A long line is not cut inside something that would have to be defused.
            found = None if text.startswith("\n") else re.search(r"[@<`][^\n]{0,12}\Z", self.text[-13:])
            pieces = self._hand_on(len(self.text) - (len(found[0]) if found else 0))
        self.text += text
        return pieces

    def end(self) -> list[Piece]:
        return self._hand_on(len(self.text))

    def preview(self, *, mid_line: bool) -> list[Piece]:
        pieces = self._hand_on(max(self.text.rfind("\n"), 0)) if mid_line else []
        return pieces + [piece._replace(settled=not mid_line) for piece in self.end()]

    def _hand_on(self, end: int) -> list[Piece]:
        text, self.text = self.text[:end], self.text[end:]
        if not text:
            return []
        join = "\n" * text.startswith("\n") if self.started else self.join
        self.started = True
        return [Piece(self.path, join, (TextSpan(text.removeprefix("\n")),))]
