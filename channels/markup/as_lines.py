"""Pieces as lines of text, for platforms without nested elements."""

import re

from channels.markup.dialect import Dialect
from channels.markup.pieces import BOLD, Box, Path, Piece, Spans, shared_depth, unmarked, with_mark
from channels.markup.renderer import Renderer

_ANY_NUMBER = 10**9


class LineRenderer(Renderer):
    """Shows nesting by what each line starts with."""

    bullet = "• "
    quote = "> "
    rule = "———"
    heading_levels = 0
    indents_code = False

    def render(self, before: Path, piece: Piece) -> str:
        path, leaf = piece.path, piece.path[-1]
        depth = shared_depth(before, path)
        margin = "\n" + self.margin(path, len(path), items=leaf.kind != "code" or self.indents_code)
        if depth == len(path):
            return (piece.join + self.body(piece, first=False)).replace("\n", margin)
        start = self.close(before, depth)
        if before:
            blank = piece.join == "\n\n" or (leaf.kind == "table" and depth == len(path) - 1)
            start += ("\n" + self.margin(path[:depth], depth, items=False, blank=True)) * blank + "\n"
        marked = any(box.kind == "item" for box in path[depth:])
        start += self.open(path, depth)
        start += self.margin(path, depth, items=marked or leaf.kind != "code" or self.indents_code)
        return start + self.body(piece, first=True).replace("\n", margin)

    def open(self, path: Path, depth: int) -> str:
        return ""

    def close(self, path: Path, depth: int = 0) -> str:
        return ""

    def margin(self, path: Path, depth: int, *, items: bool, blank: bool = False) -> str:
        """What a line starts with; items from `depth` on show their markers."""
        margin = ""
        for index, box in enumerate(path):
            if box.kind == "item" and (items or (blank and any(inner.kind == "quote" for inner in path[index:]))):
                marker = self.marker(box)
                margin += marker if index >= depth else " " * (len(marker) or len(self.bullet))
            elif box.kind in ("quote", "reasoning"):
                margin += self.quote
        return margin

    def marker(self, item: Box) -> str:
        if item.number is not None:
            return f"{item.number}. "
        return "" if item.task else self.bullet

    def body(self, piece: Piece, *, first: bool) -> str:
        leaf, spans = piece.path[-1], piece.spans
        if leaf.kind == "rule":
            return self.rule
        if leaf.kind == "code":
            return self.code(piece.text, leaf.label if first else None)
        if leaf.kind == "table":
            return self.row(piece, first=first)
        if leaf.kind == "heading" and leaf.number and leaf.number <= self.heading_levels:
            return ("#" * leaf.number + " ") * first + self.inline(spans)
        if leaf.kind in ("heading", "summary"):
            spans = with_mark(BOLD, spans)
        return self.inline(spans, line_start=first or piece.join == "\n")

    def code(self, text: str, language: str | None) -> str:
        """`language` is None once the code block is open."""
        return text

    def row(self, piece: Piece, *, first: bool) -> str:
        return " | ".join(map(self.inline, piece.cells))


class PlainRenderer(LineRenderer):
    def inline(self, spans: Spans, *, line_start: bool = False) -> str:
        return unmarked(spans)


def plain_text(*, max_bytes: int, max_lines: int | None = None, pings: str | None = None) -> Dialect:
    """Messages hold at most `max_bytes` of UTF-8, and `max_lines` lines, which is at least 2.

    `pings` is a regular expression for what would notify people. It must begin with `@` or `<`, and an invisible
    character is put after that sign.
    """
    if max_lines is not None and max_lines < 2:
        raise ValueError("max_lines must be at least 2")
    max_breaks = _ANY_NUMBER if max_lines is None else max_lines - 1
    pattern = re.compile(f"(?P<ping>{pings})") if pings else None
    return Dialect(PlainRenderer(), (max_bytes, max_breaks), _size, pattern)


def _size(text: str, plain: str) -> tuple[int, ...]:
    return len(text.encode(errors="replace")), text.count("\n")
