"""Fills pages with blocks, and chooses where one ends."""

import re
import unicodedata
from bisect import bisect_left
from copy import copy
from enum import IntEnum
from operator import add, truediv
from typing import NamedTuple

from channels.markup.blocks import Block, Box, Path, Run, shared_depth, unmarked, visible
from channels.markup.dialects import Rules, defuse
from channels.markup.page import Page
from channels.markup.writers import PlainWriter

_PLAIN = PlainWriter()
_FULL = 0.6  # A better boundary is not worth a page emptier than this,
_FULL_FOR_WORD = 0.3  # nor a whole word one emptier than this.
_FULL_FOR_APPEND = 0.85  # Where text cannot move later, a new element starts a new page from here on.
_REGIONAL = re.compile("[\U0001f1e6-\U0001f1ff]*")
_EXTENDING = re.compile("[\u200d\u1160-\u11ff\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]")


class Boundary(IntEnum):
    NONE = 0
    WORD = 1
    LINE = 2
    BLOCK = 3
    TOP = 4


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
        if self._by_paragraph and self._placed and not self._introduces():
            self._turn()

    def add(self, block: Block) -> None:
        boundary, self._at_top = self._boundary(block), False
        if self._rules.append_only and boundary is Boundary.TOP and self._fill(len(self._placed)) > _FULL_FOR_APPEND:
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

    def _fill(self, count: int) -> float:
        return self._placed[count - 1].fill if count else 0

    def _overflow(self, block: Block, boundary: Boundary) -> list[tuple[Block, Boundary]]:
        """End the page at the best boundary, and give what is left to place."""
        count, text, code = len(self._placed), block.text, block.path[-1].kind == "code"
        waiting = [*((placed.block, placed.boundary) for placed in self._placed), (block, boundary)]

        def fill_to(end: int) -> float:
            return self._lay(block.slice(0, end), boundary).fill

        fits = None
        for wanted in (Boundary.TOP, Boundary.BLOCK, Boundary.LINE, Boundary.WORD, Boundary.NONE):
            if self._rules.append_only and wanted > (Boundary.LINE if code else Boundary.WORD):
                continue
            least = _FULL if wanted > Boundary.WORD else _FULL_FOR_WORD if wanted else 0
            if wanted is Boundary.TOP and self._by_paragraph:
                least = 0
            if wanted <= Boundary.LINE:
                if fits is None:
                    fits = bisect_left(range(1, len(text)), True, key=lambda end: fill_to(end) > 1)
                end, start = _cut(text, fits, wanted, code=code)
                if end > 0 and least <= fill_to(end) <= 1:
                    return self._split(block, boundary, end, start)
            for index in range(count, 0, -1):
                if self._fill(index) < least:
                    break
                if waiting[index][1] >= wanted:
                    del self._placed[index:], self._texts[index:], self._plains[index:]
                    self._turn()
                    return waiting[index:]
        # Not even a character fits an empty page: do without the markup, and then without the limit.
        if block.cells or len(block.path) > 1 or block.path[0].kind != "lead" or any(run.marks for run in block.runs):
            text = " | ".join(map(unmarked, block.cells or [block.runs]))
            return [(Block((Box("lead"),), "\n", (Run(text),), firm=block.firm), boundary)]
        return self._split(block, boundary, 1, 1)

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
        plain = "".join(self._plains)
        if not any(_shows(placed) for placed in self._placed):
            return []
        last = self._placed[-1]
        text = "".join(self._texts) + self._rules.writer.close(last.path)
        return [Page(text, plain, sealed, 0 if sealed else last.settled)]


def _shows(placed: _Placed) -> bool:
    block = placed.block
    marked = any(box.kind in ("item", "rule") for box in placed.path)
    return marked or any(visible(run.text) for runs in (block.runs, *block.cells) for run in runs)


def _cut(text: str, fits: int, boundary: Boundary, *, code: bool) -> tuple[int, int]:
    """Where the part on this page ends and where the rest starts, at the last such boundary within `fits`."""
    if boundary is Boundary.LINE:
        end = text.rfind("\n", 0, fits + 1)
        return end, end + 1
    if boundary is Boundary.WORD:
        end = max(text.rfind(space, 0, fits + (not code)) for space in " \t\n")
        return (end + 1, end + 1) if code else (len(text[: max(end, 0)].rstrip()), end + 1)
    end = next((end for end in range(fits, max(fits - 32, -1), -1) if not _inside_grapheme(text, end)), 0)
    return end or fits, end or fits


def _inside_grapheme(text: str, at: int) -> bool:
    if not at:
        return False
    if unicodedata.category(text[at])[0] == "M" or _EXTENDING.match(text[at]) or text[at - 1] == "\u200d":
        return True
    flags = _REGIONAL.match(text[at::-1])
    return bool(flags and flags[0] and len(flags[0]) % 2 == 0)
