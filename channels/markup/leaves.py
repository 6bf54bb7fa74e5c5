"""A paragraph, code block or table that is being read. However long it is, it is handed on in bounded pieces."""

import re
from dataclasses import dataclass, field, replace

from channels.markup.inline import parse_inline
from channels.markup.pieces import ITALIC, Path, Piece, Span, Spans, unmarked
from channels.markup.tables import Grid, split_row
from channels.markup.unfinished import Unfinished

_STRETCH = 300
_LONGEST_PARAGRAPH = 1500  # Up to here a paragraph is parsed in one piece.
_LONGEST_WAIT = 3000  # How far a marker's partner is waited for.
_LONGEST_GRID = 2500  # Column widths are fixed for this much of a table at a time.
_FORCED_CUT = re.compile(r".*([ \t\n]|(?=[@<]))", re.S)  # Never inside something that must be defused.


@dataclass
class Leaf:
    """Fields hold only values that are never changed in place, so a shallow copy is a snapshot."""

    path: Path
    join: str
    linkable: re.Pattern[str]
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
    due: int = _LONGEST_PARAGRAPH
    overdue: bool = False
    """Markup has been open for so long that it is closed and reopened at each stretch."""

    def add(self, text: str) -> list[Piece]:
        # The newest line is kept, as the next may make it a table's header.
        pieces = self.drain()
        self.text += text.removeprefix("\n") if not self.started and not self.text else text
        return pieces

    def drain(self) -> list[Piece]:
        if len(self.text) < self.due:
            return []
        markup = Unfinished(self.text)
        (start, end), emphasis = markup.gap, ""
        self.overdue = len(self.text) - end > _LONGEST_WAIT or (self.overdue and not start)
        if self.overdue:
            start, end = markup.emphasized_gap
            if len(self.text) - end > _LONGEST_WAIT // 3:
                found = _FORCED_CUT.match(self.text, len(self.text) - 100)
                start, end = found.span(1) if found else (len(self.text) - 20,) * 2
            emphasis = "" if self.literal else Unfinished(self.text[:start]).emphasis
        pieces = self._hand_on(start, end, emphasis)
        self.due = len(self.text) + _STRETCH
        return pieces

    def end(self) -> list[Piece]:
        return self._pieces(self.text.rstrip(" \t\n"))

    def preview(self, *, mid_line: bool) -> list[Piece]:
        self.text += "" if mid_line else "\n"
        pieces = self._hand_on(*Unfinished(self.text).gap)
        rest = self.text if self.literal else Unfinished(self.text).closed()
        return pieces + self._pieces(rest.rstrip(), settled=False)

    def _hand_on(self, start: int, end: int, emphasis: str = "") -> list[Piece]:
        if not start:
            return []
        pieces = self._pieces(self.text[:start] + emphasis[::-1])
        gap = self.text[start:end]
        self.join = "\n" if "\n" in gap else gap
        self.text, self.started = emphasis + self.text[end:], True
        return pieces

    def _pieces(self, source: str, *, settled: bool = True) -> list[Piece]:
        if self.literal:  # A note may pass, so it is never settled.
            return [Piece(self.path, self.join, (Span(source, (ITALIC,)),), settled=False)] if source else []
        spans = parse_inline(source, self.linkable)
        if self.path[-1].kind == "heading":
            spans = tuple(Span(text.replace("\n", " "), marks) for text, marks in spans)
        return [Piece(self.path, self.join, spans, settled=settled)] if spans else []


@dataclass
class Code(Leaf):
    """`text` starts with a line break unless it continues a line."""

    fence: str = ""
    """Empty for indented code."""
    started: bool = False

    def add(self, text: str) -> list[Piece]:
        pieces = []
        if len(self.text) >= _STRETCH:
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
        return [Piece(self.path, join, (Span(text.removeprefix("\n")),))]


@dataclass
class Table(Leaf):
    """A row is parsed when the next arrives; until then it is `text`."""

    aligns: str = ""
    header: bool = True

    def add(self, text: str) -> list[Piece]:
        pieces = self._take_row()
        self.text = text
        return pieces

    def end(self) -> list[Piece]:
        return self._take_row()

    def preview(self, *, mid_line: bool) -> list[Piece]:
        return self._take_row(growing=mid_line)

    def _take_row(self, *, growing: bool = False) -> list[Piece]:
        if not self.text:
            return []
        sources = split_row(self.text, len(self.aligns))
        if growing:
            sources[-1] = Unfinished(sources[-1]).closed()
        pieces = self._row(tuple(parse_inline(source, self.linkable) for source in sources), settled=not growing)
        self.text, self.header = "", False
        return pieces

    def _row(self, cells: tuple[Spans, ...], *, settled: bool) -> list[Piece]:
        cells += ((),) * (len(self.aligns) - len(cells))
        return [Piece(self.path, self.join if self.header else "\n", (), cells, self.header, settled)]


@dataclass
class MonospaceTable(Table):
    grid: Grid = field(init=False)
    shown_widths: list[int] | None = None

    def __post_init__(self) -> None:
        self.grid = Grid(self.aligns)

    def end(self) -> list[Piece]:
        return super().end() + self._hand_on()

    def preview(self, *, mid_line: bool) -> list[Piece]:
        return [piece._replace(settled=False) for piece in super().preview(mid_line=mid_line) + self._hand_on()]

    def _row(self, cells: tuple[Spans, ...], *, settled: bool) -> list[Piece]:
        self.grid = self.grid.with_row([unmarked(cell) for cell in cells])
        return self._hand_on() if len(self.grid.text) > _LONGEST_GRID else []

    def _hand_on(self) -> list[Piece]:
        if not self.grid.text:
            return []
        if self.shown_widths not in (None, self.grid.widths):  # Rows that no longer line up get a block of their own.
            self.path = (*self.path[:-1], replace(self.path[-1]))
        piece = Piece(self.path, self.join, (Span(self.grid.text),))
        self.join, self.shown_widths, self.grid = "\n", self.grid.widths, self.grid.continued()
        return [piece]
