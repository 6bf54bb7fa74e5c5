"""Pieces as HTML with real lists, headings and tables."""

import html
from typing import ClassVar

from channels.markup.pieces import (
    BOLD,
    ITALIC,
    MATH,
    STRIKE,
    Box,
    Path,
    Piece,
    shared_depth,
)
from channels.markup.renderer import Renderer
from channels.markup.tables import MOST_COLUMNS


class HtmlRenderer(Renderer):
    table_columns = MOST_COLUMNS
    header_group = ("<thead>", "</thead>")
    tags: ClassVar = {BOLD: ("<strong>", "</strong>"), ITALIC: ("<em>", "</em>"), STRIKE: ("<del>", "</del>")}

    def __init__(self, *, aligned: bool) -> None:
        self._aligns = {"l": ' align="left"', "c": ' align="center"', "r": ' align="right"'} if aligned else {}

    def render(self, before: Path, piece: Piece) -> str:
        path, leaf = piece.path, piece.path[-1]
        depth = shared_depth(before, path)
        if depth == len(path):
            start = "" if piece.cells else piece.join if leaf.kind == "code" else self.escape(piece.join, False)
        elif depth < len(before) and _follows(before[depth], path[depth]):
            start = self.close(before, depth + 1) + "</li>" + self.item(path[depth]) + self._open(path, depth + 1)
        else:
            start = self.close(before, depth) + self._open(path, depth)
        if leaf.kind == "code":
            return start + html.escape(piece.text, quote=False)
        if leaf.kind == "table":
            return start + self.row(piece)
        if leaf.kind == "formula":
            text, marks = piece.spans[0]
            return start + (self.formula(text, display=True) if MATH in marks else self.code_block(text))
        return start + self.inline(piece.spans)

    def close(self, path: Path, depth: int = 0) -> str:
        return "".join(self.element(box)[1] for box in reversed(path[depth:]))

    def escape(self, text: str, line_start: bool) -> str:
        return html.escape(text, quote=False).replace("\n", "<br>")

    def _open(self, path: Path, depth: int) -> str:
        return "".join(self.element(box)[0] for box in path[depth:])

    def row(self, piece: Piece) -> str:
        name = "th" if piece.header else "td"
        cells = zip(piece.cells, piece.path[-1].label, strict=True)
        row = "".join(f"<{name}{self._aligns.get(side, '')}>{self.inline(cell)}</{name}>" for cell, side in cells)
        return f"<tr>{row}</tr>".join(self.header_group) if piece.header else f"<tr>{row}</tr>"

    def code_block(self, text: str) -> str:
        return html.escape(text, quote=False).join(self.element(Box("code")))

    def item(self, box: Box) -> str:
        return "<li>"

    def element(self, box: Box) -> tuple[str, str]:
        """What opens the box, and what closes it."""
        if box.kind == "heading":
            return f"<h{box.number}>", f"</h{box.number}>"
        if box.kind == "item" and box.number is None:
            return "<ul>" + self.item(box), "</li></ul>"
        if box.kind == "item":
            return ("<ol>" if box.number == 1 else f'<ol start="{box.number}">') + self.item(box), "</li></ol>"
        if box.kind == "code" and box.label:
            return f'<pre><code class="language-{box.label}">', "</code></pre>"
        return _ELEMENTS[box.kind]


_ELEMENTS = {
    "reasoning": ("<details><summary>Reasoning</summary>", "</details>"),
    "quote": ("<blockquote>", "</blockquote>"),
    "details": ("<details>", "</details>"),
    "summary": ("<summary>", "</summary>"),
    "formula": ("", ""),
    "paragraph": ("<p>", "</p>"),
    "lead": ("", ""),
    "rule": ("<hr>", ""),
    "code": ("<pre><code>", "</code></pre>"),
    "table": ("<table>", "</table>"),
}


def _follows(one: Box, other: Box) -> bool:
    expected = None if one.number is None else one.number + 1
    return one.kind == other.kind == "item" and one.label == other.label and other.number == expected
