"""Fills pages with blocks, and chooses where one ends."""

import re
import unicodedata
from bisect import bisect_right
from copy import copy
from enum import IntEnum
from functools import cache
from operator import add, truediv
from typing import NamedTuple

from channels.markup.blocks import Block, Box, Path, Run, shared_depth, unmarked, visible
from channels.markup.dialects import Rules, defuse
from channels.markup.page import Page
from channels.markup.writers import PlainWriter

_PLAIN = PlainWriter()
_FULL_FOR_APPEND = 0.85  # Where text cannot move later, a new element starts a new page from here on.
_LINE_GAP = re.compile(r"\n")
_WORD_GAP = re.compile(r"[ \t\n]+")
_CODE_GAP = re.compile(r"\n|(?<=[ \t])(?=\S)")
_REGIONAL = re.compile("[\U0001f1e6-\U0001f1ff]*")
_EXTENDING = re.compile("[\u200d\u1160-\u11ff\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]")


class Boundary(IntEnum):
    NONE = 0
    WORD = 1
    LINE = 2
    BLOCK = 3
    TOP = 4


# A better boundary is not worth a page emptier than this.
_LEAST_FILL = {Boundary.TOP: 0.6, Boundary.BLOCK: 0.6, Boundary.LINE: 0.6, Boundary.WORD: 0.3, Boundary.NONE: 0}


class _Placed(NamedTuple):
    block: Block
    boundary: Boundary
    """What lies before it."""
    path: Path
    """The block's path as this page shows it."""
    size: tuple[int, ...]
    """Of the page up to here."""
    fill: float
    """The share of the tightest limit that the page would use if it ended here."""
    text: str
    plain: str
    settled: int
    """The length of the page's text up to the last firm block."""
    length: int


class Packer:
    def __init__(self, rules: Rules, *, by_paragraph: bool, scale: float) -> None:
        self._rules, self._by_paragraph = rules, by_paragraph
        self._limits = [max(limit * scale, 1) for limit in rules.limits]
        self._pages: list[Page] = []
        self._placed: list[_Placed] = []
        self._texts: list[str] = []
        self._plains: list[str] = []
        self._earlier: Path = ()  # Where the page before ended.
        self._at_top = True
        self.sure = True
        """Everything added so far is final, so a full page is sealed."""

    def copy(self) -> "Packer":
        twin = copy(self)
        twin._pages, twin._placed = self._pages.copy(), self._placed.copy()
        twin._texts, twin._plains = self._texts.copy(), self._plains.copy()
        return twin

    def pages(self, *, final: bool) -> list[Page]:
        return self._pages + self._page(sealed=final)

    def end_element(self) -> None:
        self._at_top = True
        if self._by_paragraph and self.sure and self._placed and not self._introduces():
            self._turn()

    def add(self, block: Block) -> None:
        boundary, self._at_top = self._boundary(block), False
        nearly_full = self._placed and self._placed[-1].fill > _FULL_FOR_APPEND
        if self._rules.append_only and boundary is Boundary.TOP and nearly_full:
            self._turn()
        waiting = [(block, boundary)]
        while waiting:
            placed = self._lay(*waiting.pop())
            if placed.fill <= 1:
                self._put(placed)
            else:
                waiting += reversed(self._overflow(placed.block, placed.boundary))

    def _introduces(self) -> bool:
        return self._placed[-1].path[-1].kind in ("heading", "rule")

    def _boundary(self, block: Block) -> Boundary:
        if not self._placed:
            return Boundary.TOP
        if self._placed[-1].block.path[-1] is block.path[-1]:
            return Boundary.LINE if block.join == "\n" else Boundary.WORD if block.join else Boundary.NONE
        # A heading stays with what follows, unless that would cut what must arrive in one message.
        whole = self._by_paragraph and any(box.kind in ("code", "table", "item") for box in block.path)
        if self._introduces() and not (whole and self._at_top):
            return Boundary.NONE
        return Boundary.TOP if self._at_top else Boundary.BLOCK

    def _lay(self, block: Block, boundary: Boundary) -> _Placed:
        rules, last = self._rules, self._placed[-1] if self._placed else None
        before, shown = last.path if last else (), block
        if carried := shared_depth(self._earlier, block.path):  # An item's marker is not shown a second time.
            path = (*(box for box in block.path[:carried] if box.kind != "item"), *block.path[carried:])
            shown = block._replace(path=path)
        text, plain = rules.writer.write(before, shown), defuse(rules.pings, _PLAIN.write(before, shown))
        if not rules.writer_defuses:
            text = defuse(rules.pings, text)
        size = rules.size(text, plain)
        size = tuple(map(add, size, last.size)) if last else size
        end = rules.writer.close(shown.path)
        fill = max(map(truediv, map(add, size, rules.size(end, "")) if end else size, self._limits))
        length = len(text) + (last.length if last else 0)
        settled = length if block.firm else last.settled if last else 0
        return _Placed(block, boundary, shown.path, size, fill, text, plain, settled, length)

    def _put(self, placed: _Placed) -> None:
        self._placed.append(placed)
        self._texts.append(placed.text)
        self._plains.append(placed.plain)

    def _overflow(self, block: Block, boundary: Boundary) -> list[tuple[Block, Boundary]]:
        """End the page at the best boundary, and give what is left to place."""
        code = block.path[-1].kind == "code"
        boundaries = [*(placed.boundary for placed in self._placed), boundary]
        for wanted in reversed(Boundary):
            if self._rules.append_only and wanted > (Boundary.LINE if code else Boundary.WORD):
                continue
            least = 0 if wanted is Boundary.TOP and self._by_paragraph else _LEAST_FILL[wanted]
            if cut := self._best_cut(block, wanted, least):
                return self._split(block, boundary, *cut)
            for index in range(len(self._placed), 0, -1):
                if self._placed[index - 1].fill < least:
                    break
                if boundaries[index] >= wanted:
                    moved = [(placed.block, placed.boundary) for placed in self._placed[index:]]
                    del self._placed[index:], self._texts[index:], self._plains[index:]
                    self._turn()
                    return [*moved, (block, boundary)]
        # Not even a character fits an empty page: do without the markup, and then without the limit.
        if block.cells or len(block.path) > 1 or block.path[0].kind != "lead" or any(run.marks for run in block.runs):
            text = " | ".join(map(unmarked, block.cells or [block.runs]))
            return [(Block((Box("lead"),), "\n", (Run(text),), firm=block.firm), boundary)]
        return self._split(block, boundary, 1, 1)

    def _best_cut(self, block: Block, boundary: Boundary, least: float) -> tuple[int, int] | None:
        """The span to leave out at the block's last such boundary that fits, if that makes the page full enough."""
        if boundary > Boundary.LINE:
            return None
        text = block.text
        gaps = _LINE_GAP if boundary is Boundary.LINE else _CODE_GAP if block.path[-1].kind == "code" else _WORD_GAP
        spans = [gap.span() for gap in gaps.finditer(text, 1)] if boundary else []
        ends = [end for end, _ in spans] if boundary else range(1, len(text))
        fill = cache(lambda end: self._lay(block.slice(0, end), boundary).fill)
        index = bisect_right(ends, 1.0, key=fill) - 1
        if index < 0 or fill(ends[index]) < least:
            return None
        if boundary:
            return spans[index]
        end = next((end for end in reversed(ends[: index + 1][-32:]) if not _inside_grapheme(text, end)), 0)
        # A grapheme is cut only if it fits no page.
        return None if not end and index < 32 and self._placed else (end or ends[index],) * 2

    def _split(self, block: Block, boundary: Boundary, end: int, start: int) -> list[tuple[Block, Boundary]]:
        self._put(self._lay(block.slice(0, end), boundary))
        self._turn()
        rest = block.slice(start, len(block.text))
        return [(rest, Boundary.NONE)] if rest.runs else []

    def _turn(self) -> None:
        self._pages += self._page(sealed=self.sure)
        self._earlier = self._placed[-1].block.path
        self._placed, self._texts, self._plains = [], [], []

    def _page(self, *, sealed: bool) -> list[Page]:
        if not any(_shows(placed) for placed in self._placed):
            return []
        last = self._placed[-1]
        text = "".join(self._texts) + self._rules.writer.close(last.path)
        return [Page(text, "".join(self._plains), sealed, 0 if sealed else last.settled)]


def _shows(placed: _Placed) -> bool:
    block = placed.block
    marked = any(box.kind in ("item", "rule") for box in placed.path)
    return marked or any(visible(run.text) for runs in (block.runs, *block.cells) for run in runs)


def _inside_grapheme(text: str, at: int) -> bool:
    if unicodedata.category(text[at])[0] == "M" or _EXTENDING.match(text[at]) or text[at - 1] == "\u200d":
        return True
    flags = _REGIONAL.match(text[at::-1])
    return bool(flags and flags[0] and len(flags[0]) % 2 == 0)
