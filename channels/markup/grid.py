"""Rows of text as aligned monospace."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import zip_longest

_JOINED = re.compile("\u200d.|[\U0001f3fb-\U0001f3ff]")

Row = tuple[tuple[str, int], ...]
"""Each cell's text and width."""


def display_width(text: str) -> int:
    if text.isascii():
        return len(text)
    width = last = 0
    for char in _JOINED.sub("", text):
        if char == "\ufe0f":  # Makes the character before it an emoji.
            last = int(last == 1)
        elif unicodedata.category(char) in ("Mn", "Me", "Cf"):
            last = 0
        else:
            last = 2 if unicodedata.east_asian_width(char) in "WF" else 1
        width += last
    return width


class Grid:
    """Rows laid out as they come; the earlier ones again only when a column widens. Never changed in place."""

    def __init__(self, aligns: str, widths: Sequence[int] = (), *, headed: bool = True) -> None:
        self._aligns = aligns
        self._headed = headed
        self.widths = list(widths)
        self._rows: list[Row] = []
        self.text = ""

    def with_row(self, cells: Sequence[str]) -> "Grid":
        texts = [cell.replace("\t", " ") for cell in cells]
        row = tuple((text, display_width(text)) for text in texts)
        needed = (width for _, width in row)
        widths = [max(pair) for pair in zip_longest(self.widths, needed, fillvalue=1)]
        grid = Grid(self._aligns, widths, headed=self._headed)
        grid._rows = [*self._rows, row]
        if self._rows and widths == self.widths:
            grid.text = f"{self.text}\n{grid._line(row)}"
        else:
            lines = [grid._line(row) for row in grid._rows]
            lines[1:1] = ["-+-".join("-" * width for width in widths)] * self._headed
            grid.text = "\n".join(lines)
        return grid

    @property
    def width(self) -> int:
        return sum(self.widths) + len(" | ") * (len(self.widths) - 1)

    def continued(self) -> "Grid":
        return Grid(self._aligns, self.widths, headed=False)

    def _line(self, row: Row) -> str:
        cells = []
        for (text, used), width, align in zip(row, self.widths, self._aligns, strict=False):
            left = width - used if align == "r" else (width - used) // 2 if align == "c" else 0
            cells.append(" " * left + text + " " * (width - used - left))
        return " | ".join(cells).rstrip()
