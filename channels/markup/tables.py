"""Reads a table: as rows where the platform has tables, and else as monospace or as labelled rows."""

import re
from dataclasses import dataclass, field, replace

from channels.markup.formulas import find_formula
from channels.markup.grid import Grid
from channels.markup.inline import Inline
from channels.markup.leaves import Leaf
from channels.markup.pieces import BOLD, Box, Piece, Spans, TextSpan, merged, unmarked, with_mark

MOST_COLUMNS = 40
WIDEST_GRID = 48
"""A phone shows about this many monospace characters in a line."""
_LONGEST_GRID = 2500  # Column widths are fixed for this much of a table at a time.
_LONGEST_LABEL = 80  # A longer heading is shown once instead of in every row.
_PIPE = re.compile(r"(?<!\\)\|")
_PIPE_OR_SPAN = re.compile(r"(?<!\\)(?:\||(?P<code>(?<!`)(`++).+?(?<!`)\2(?!`))|\$+|\\[(\[])")
_CODE_SPAN = re.compile(r"(?<!`)(`++).+?(?<!`)\1(?!`)")
_ALIGNMENT = re.compile(r"(:?)-+(:?)")
_ALIGNMENTS = {("", ""): "-", (":", ""): "l", ("", ":"): "r", (":", ":"): "c"}

Cells = tuple[Spans, ...]


def split_row(line: str, columns: int | None = None) -> list[str]:
    """A pipe in code or in a formula stays in its cell, unless just those pipes make the row complete.

    Cells beyond `columns` stay in the last one.
    """
    line = line.strip().removeprefix("|")
    if not line.endswith("\\|"):
        line = line.removesuffix("|")
    pipes = [pipe.start() for pipe in _PIPE.finditer(line)]
    if len(pipes) + 1 != columns:
        pipes = _pipes_outside_spans(line)[: (columns or MOST_COLUMNS) - 1]
    cells = [line[start + 1 : end].strip() for start, end in zip([-1, *pipes], [*pipes, len(line)], strict=True)]
    if "\\|" in line:
        cells = [_CODE_SPAN.sub(lambda code: code[0].replace("\\|", "|"), cell) for cell in cells]
    return cells


def _pipes_outside_spans(line: str) -> list[int]:
    source, pipes, position = f" {line}", [], 1
    while found := _PIPE_OR_SPAN.search(source, position):
        position = found.end()
        if found[0] == "|":
            pipes.append(found.start() - 1)
        elif not found["code"] and (formula := find_formula(source, found.start())[0]):
            position = formula.end
    return pipes


def alignments(header: str, line: str) -> str:
    """One letter a column if `line` makes `header` a table's first row, else nothing."""
    if "|" not in header or not line.startswith(("|", "-", ":")) or line.startswith("- "):
        return ""
    cells = [_ALIGNMENT.fullmatch(cell) for cell in split_row(line)]
    if not all(cells) or len(cells) not in (len(split_row(header)), len(_PIPE.split(header.strip(" \t").strip("|")))):
        return ""
    return "".join(_ALIGNMENTS[cell[1], cell[2]] for cell in cells if cell)


@dataclass
class Table(Leaf):
    """A row is parsed when the next arrives; until then it is `text`."""

    aligns: str = ""
    at_header: bool = True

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
        *sources, last = split_row(self.text, len(self.aligns))
        cells = [Inline(source, self.renderer.linkable, cell=True).spans for source in sources]
        cells.append(Inline(last, self.renderer.linkable, cell=True, growing=growing).spans)
        pieces = self._row((*cells, *[()] * (len(self.aligns) - len(cells))), settled=not growing)
        self.text = ""
        self.at_header = False
        return pieces

    def _row(self, cells: Cells, *, settled: bool) -> list[Piece]:
        return [Piece(self.path, self.join if self.at_header else "\n", (), cells, self.at_header, settled)]


@dataclass
class TextTable(Table):
    """Monospace while that fits a phone. Once a row does not, all that is not yet handed on becomes labelled rows."""

    grid: Grid | None = field(init=False)
    rows: tuple[Cells, ...] = ()
    """Those that are not yet handed on, without the header."""
    header: Cells = ()
    header_shown: bool = False
    shown_widths: list[int] | None = None

    def __post_init__(self) -> None:
        self.grid = Grid(self.aligns)

    def end(self) -> list[Piece]:
        return super().end() + self._hand_on()

    def preview(self, *, mid_line: bool) -> list[Piece]:
        return [piece._replace(settled=False) for piece in super().preview(mid_line=mid_line) + self._hand_on()]

    def _row(self, cells: Cells, *, settled: bool) -> list[Piece]:
        if self.at_header:
            self.header = cells
        else:
            self.rows += (cells,)
        if self.grid:
            texts = [unmarked(cell) for cell in cells]
            grid = self.grid.with_row(texts)
            self.grid = grid if grid.width <= WIDEST_GRID and "\n" not in "".join(texts) else None
        due = len(self.grid.text) > _LONGEST_GRID if self.grid else bool(self.rows)
        return self._hand_on() if due else []

    def _hand_on(self) -> list[Piece]:
        pieces = self._monospace(self.grid) if self.grid else self._labelled_rows()
        self.rows = ()
        self.header_shown = True
        return pieces

    def _monospace(self, grid: Grid) -> list[Piece]:
        if not grid.text:
            return []
        if self.shown_widths not in (None, grid.widths):  # Rows that no longer line up get a block of their own.
            self.path = (*self.path[:-1], replace(self.path[-1]))
        piece = Piece(self.path, self.join, (TextSpan(grid.text),))
        self.join = "\n"
        self.shown_widths = grid.widths
        self.grid = grid.continued()
        return [piece]

    def _labelled_rows(self) -> list[Piece]:
        paragraphs = [
            self._labelled(cells, every_label=not self.header_shown and not index)
            for index, cells in enumerate(self.rows)
        ]
        if not self.rows and not self.header_shown:
            paragraphs = [self._labelled(((),) * len(self.header), every_label=True)]
        return [Piece((*self.path[:-1], Box("paragraph")), "\n\n", spans) for spans in paragraphs if spans]

    def _labelled(self, cells: Cells, *, every_label: bool) -> Spans:
        """One line for each cell, the first in bold. Only the first row names the columns in which it is empty."""
        lines: list[Spans] = []
        for number, (label, cell) in enumerate(zip(self.header, cells, strict=True), 1):
            if sum(len(span.text) for span in label) > _LONGEST_LABEL:
                label = (TextSpan(f"({number}) "), *label) if every_label else (TextSpan(f"({number})"),)
            if cell or (label and every_label):
                colon = TextSpan("" if not label or label[-1].text.endswith((":", "：")) else ":")
                lines.append((*label, colon, TextSpan(" " if label and cell else ""), *cell))
        if not lines:
            return ()
        return merged([*with_mark(BOLD, lines[0]), *(span for line in lines[1:] for span in (TextSpan("\n"), *line))])
