"""Fills pages with pieces, and chooses where one ends."""

import math
import re
import unicodedata
from bisect import bisect_right
from copy import copy
from enum import IntEnum
from functools import cache
from operator import add, gt, truediv
from typing import NamedTuple

from channels.markup.as_lines import PlainRenderer
from channels.markup.dialect import Dialect, defuse
from channels.markup.page import Page
from channels.markup.pieces import MATH, Box, Path, Piece, TextSpan, shared_depth, unmarked, visible

_PLAIN = PlainRenderer()
_FULL_FOR_APPEND = 0.85  # Where text cannot move later, a new element starts a new page from here on.
_LINE_GAP = re.compile(r"\n")
_WORD_GAP = re.compile(r"[ \t\n]+")
_CODE_GAP = re.compile(r"\n|(?<=[ \t])(?=\S)")
_REGIONAL = re.compile("[\U0001f1e6-\U0001f1ff]*")
_EXTENDING = re.compile("[\u200d\u1160-\u11ff\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]")


class PageBreak(IntEnum):
    """Places where a page may end, from worst to best. `TOP` lies between blocks outside every list and quote."""

    NONE = 0
    WORD = 1
    LINE = 2
    BLOCK = 3
    TOP = 4


# A better boundary is not worth a page emptier than this.
_LEAST_FILL = {PageBreak.TOP: 0.6, PageBreak.BLOCK: 0.6, PageBreak.LINE: 0.6, PageBreak.WORD: 0.3, PageBreak.NONE: 0}


class _Placed(NamedTuple):
    piece: Piece
    boundary: PageBreak
    """The kind of boundary between the piece before and this one."""
    path: Path
    """The piece's path as this page shows it."""
    size: tuple[int, ...]
    """The size of the page up to the end of this piece, for each of the dialect's limits."""
    elements: tuple[int, ...]
    """Likewise, for the dialect's `element_limits`."""
    fill: float
    """The share of the tightest limit that the page would use if it ended here."""
    text: str
    plain: str
    settled: int
    """The length of the page's text up to the last settled piece."""
    length: int


class Packer:
    def __init__(self, dialect: Dialect, *, by_paragraph: bool, scale: float) -> None:
        self._dialect = dialect
        self._by_paragraph = by_paragraph
        self._limits = [max(limit * scale, 1) for limit in dialect.limits]
        self._pages: list[Page] = []
        self._placed: list[_Placed] = []
        self._earlier: Path = ()  # The path at which the page before this one ended.
        self._at_top = True
        self.all_settled = True
        """Everything added so far is settled, so a full page is sealed."""

    def copy(self) -> "Packer":
        twin = copy(self)
        twin._pages = self._pages.copy()
        twin._placed = self._placed.copy()
        return twin

    def pages(self, *, final: bool) -> list[Page]:
        return self._pages + self._page(sealed=final)

    def end_element(self) -> None:
        self._at_top = True
        if self._by_paragraph and self.all_settled and self._placed and not self._introduces():
            self._end_page()

    def add(self, piece: Piece) -> None:
        boundary, self._at_top = self._boundary(piece), False
        nearly_full = self._placed and self._placed[-1].fill > _FULL_FOR_APPEND
        if self._dialect.append_only and boundary is PageBreak.TOP and nearly_full:
            self._end_page()
        waiting = [(piece, boundary)]
        while waiting:
            placed = self._lay(*waiting.pop())
            if placed.fill <= 1:
                self._placed.append(placed)
            else:
                waiting += reversed(self._overflow(placed.piece, placed.boundary))

    def _introduces(self) -> bool:
        """Whether the last piece belongs with what follows it."""
        return self._placed[-1].path[-1].kind in ("heading", "summary", "rule")

    def _boundary(self, piece: Piece) -> PageBreak:
        if not self._placed:
            return PageBreak.TOP
        if self._placed[-1].piece.path[-1] is piece.path[-1]:
            return PageBreak.LINE if piece.join == "\n" else PageBreak.WORD if piece.join else PageBreak.NONE
        # A heading stays with what follows, unless that would cut what must arrive in one message,
        # or move text that a stream has already shown.
        indivisible = self._by_paragraph and any(box.kind in ("code", "table", "item") for box in piece.path)
        if self._introduces() and not self._dialect.append_only and not (indivisible and self._at_top):
            return PageBreak.NONE
        return PageBreak.TOP if self._at_top else PageBreak.BLOCK

    def _lay(self, piece: Piece, boundary: PageBreak) -> _Placed:
        """Render and measure the piece as the next on this page, without adding it."""
        dialect, last = self._dialect, self._placed[-1] if self._placed else None
        before, shown = last.path if last else (), piece
        if carried := shared_depth(self._earlier, piece.path):  # An item's marker is not shown a second time.
            path = (*(box for box in piece.path[:carried] if box.kind != "item"), *piece.path[carried:])
            shown = piece._replace(path=path)
        text, plain = dialect.renderer.render(before, shown), defuse(dialect.pings, _PLAIN.render(before, shown))
        if not dialect.renderer_defuses:
            text = defuse(dialect.pings, text)
        size = dialect.size(text, plain)
        size = tuple(map(add, size, last.size)) if last else size
        end = dialect.renderer.close(shown.path)
        fill = max(map(truediv, map(add, size, dialect.size(end, "")) if end else size, self._limits))
        elements = dialect.count_elements(before, shown)
        if last and elements:
            elements = tuple(map(add, elements, last.elements))
            if any(map(gt, elements, dialect.element_limits)):
                fill = math.inf
        length = len(text) + (last.length if last else 0)
        settled = length if piece.settled else last.settled if last else 0
        return _Placed(piece, boundary, shown.path, size, elements, fill, text, plain, settled, length)

    def _overflow(self, piece: Piece, boundary: PageBreak) -> list[tuple[Piece, PageBreak]]:
        """End the page at the best boundary, and give what is left to place."""
        code = piece.path[-1].kind == "code"
        boundaries = [*(placed.boundary for placed in self._placed), boundary]
        for wanted in reversed(PageBreak):
            if self._dialect.append_only and wanted > (PageBreak.LINE if code else PageBreak.WORD):
                continue
            least = 0 if wanted is PageBreak.TOP and self._by_paragraph else _LEAST_FILL[wanted]
            if cut := self._best_cut(piece, wanted, least):
                return self._split(piece, boundary, *cut)
            for index in range(len(self._placed), 0, -1):
                if self._placed[index - 1].fill < least:
                    break
                if boundaries[index] >= wanted:
                    moved = [(placed.piece, placed.boundary) for placed in self._placed[index:]]
                    del self._placed[index:]
                    self._end_page()
                    return [*moved, (piece, boundary)]
        # Not even a character fits an empty page: do without the markup, and then without the limit.
        if (
            piece.cells
            or len(piece.path) > 1
            or piece.path[0].kind != "lead"
            or any(span.marks for span in piece.spans)
        ):
            text = " | ".join(map(unmarked, piece.cells or [piece.spans]))
            return [(Piece((Box("lead"),), "\n", (TextSpan(text),), settled=piece.settled), boundary)]
        return self._split(piece, boundary, 1, 1)

    def _best_cut(self, piece: Piece, boundary: PageBreak, least: float) -> tuple[int, int] | None:
        """The range to leave out at the piece's last such boundary that fits, if that makes the page full enough."""
        if boundary > PageBreak.LINE:
            return None
        text = piece.text
        gaps = _LINE_GAP if boundary is PageBreak.LINE else _CODE_GAP if piece.path[-1].kind == "code" else _WORD_GAP
        cuts = [gap.span() for gap in gaps.finditer(_formulas_masked(piece), 1)] if boundary else []
        ends = [end for end, _ in cuts] if boundary else range(1, len(text))
        fill = cache(lambda end: self._lay(piece.slice(0, end), boundary).fill)
        index = bisect_right(ends, 1.0, key=fill) - 1
        if index < 0 or fill(ends[index]) < least:
            return None
        if boundary:
            return cuts[index]
        end = next((end for end in reversed(ends[: index + 1][-32:]) if not _inside_grapheme(text, end)), 0)
        # A grapheme is cut only if it fits no page.
        return None if not end and index < 32 and self._placed else (end or ends[index],) * 2

    def _split(self, piece: Piece, boundary: PageBreak, end: int, start: int) -> list[tuple[Piece, PageBreak]]:
        self._placed.append(self._lay(piece.slice(0, end), boundary))
        self._end_page()
        rest = piece.slice(start, len(piece.text))
        return [(rest, PageBreak.NONE)] if rest.spans else []

    def _end_page(self) -> None:
        self._pages += self._page(sealed=self.all_settled)
        self._earlier = self._placed[-1].piece.path
        self._placed = []

    def _page(self, *, sealed: bool) -> list[Page]:
        if not any(_shows(placed) for placed in self._placed):
            return []
        last = self._placed[-1]
        text = "".join([placed.text for placed in self._placed]) + self._dialect.renderer.close(last.path)
        plain = "".join([placed.plain for placed in self._placed])
        return [Page(text, plain, sealed, 0 if sealed else last.settled, self._rich_text())]

    def _rich_text(self) -> str:
        renderer = self._dialect.rich_renderer
        if not renderer or not any(renderer.is_needed_for(placed.piece) for placed in self._placed):
            return ""
        parts, before = [], Path()
        for placed in self._placed:
            parts.append(renderer.render(before, placed.piece._replace(path=placed.path)))
            before = placed.path
        return "".join(parts) + renderer.close(before)


def _formulas_masked(piece: Piece) -> str:
    """The text with no white space inside its formulas, so that a page ends in one only as a last resort."""
    return "".join(["x" * len(text) if MATH in marks else text for text, marks in piece.spans])


def _shows(placed: _Placed) -> bool:
    piece = placed.piece
    marked = any(box.kind in ("item", "rule") for box in placed.path)
    return marked or any(visible(span.text) for spans in (piece.spans, *piece.cells) for span in spans)


def _inside_grapheme(text: str, at: int) -> bool:
    if unicodedata.category(text[at])[0] == "M" or _EXTENDING.match(text[at]) or text[at - 1] == "\u200d":
        return True
    flags = _REGIONAL.match(text[at::-1])
    return bool(flags and flags[0] and len(flags[0]) % 2 == 0)
