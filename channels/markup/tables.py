"""Table syntax, and tables as aligned monospace."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import zip_longest

MOST_COLUMNS = 40
_WIDEST_COLUMN = 80  # A longer cell sticks out, so that it does not pad every other row.
_PIPE = re.compile(r"(?<!\\)\|")
_ALIGNMENT = re.compile(r"(:?)-+(:?)")
_ALIGNMENTS = {("", ""): "-", (":", ""): "l", ("", ":"): "r", (":", ":"): "c"}
_JOINED = re.compile("\u200d.|[\U0001f3fb-\U0001f3ff]")

Row = tuple[tuple[str, int], ...]
"""Each cell's text and width."""


def split_row(line: str, columns: int = MOST_COLUMNS) -> list[str]:
    """Cells beyond `columns` stay in the last one."""
    line = line.strip().removeprefix("|")
    if not line.endswith("\\|"):
        line = line.removesuffix("|")
    cells = _PIPE.split(line, maxsplit=columns - 1) if columns > 1 else [line]
    return [cell.strip().replace("\\|", "|") for cell in cells]


def alignments(header: str, line: str) -> str:
    """One letter a column if `line` makes `header` a table's first row, else nothing."""
    if "|" not in header or not line.startswith(("|", "-", ":")) or line.startswith("- "):
        return ""
    cells = [_ALIGNMENT.fullmatch(cell) for cell in split_row(line)]
    if not all(cells) or len(cells) != len(split_row(header)):
        return ""
    return "".join(_ALIGNMENTS[cell[1], cell[2]] for cell in cells if cell)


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
        self._aligns, self._headed = aligns, headed
        self.widths = list(widths)
        self._rows: list[Row] = []
        self.text = ""

    def with_row(self, cells: Sequence[str]) -> "Grid":
        texts = [cell.replace("\t", " ").replace("\n", " ") for cell in cells]
        row = tuple((text, display_width(text)) for text in texts)
        needed = (min(width, _WIDEST_COLUMN) for _, width in row)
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

    def continued(self) -> "Grid":
        return Grid(self._aligns, self.widths, headed=False)

    def _line(self, row: Row) -> str:
        cells = []
        for (text, used), width, align in zip(row, self.widths, self._aligns, strict=False):
            left = width - used if align == "r" else (width - used) // 2 if align == "c" else 0
            cells.append(" " * left + text + " " * (width - used - left))
        return " | ".join(cells).rstrip()
