"""Blocks to text. A page is what `write` gives for each of its blocks, then `close` for the last."""

import html
import re
from typing import ClassVar

from channels.markup.blocks import (
    BOLD,
    CODE,
    ITALIC,
    STRIKE,
    STYLES,
    Block,
    Box,
    Path,
    Run,
    Runs,
    shared_depth,
    unmarked,
)

GAP = "\0"
"""Stands for markup while the text around it is escaped. It never occurs in cleaned text."""
ZERO_WIDTH = "\u200b"


class Writer:
    linkable = re.compile(r"https?://[^/?#]|mailto:.", re.I)
    has_tables = False
    tags: ClassVar[dict[str, tuple[str, str]]] = {}

    def write(self, before: Path, block: Block) -> str:
        """What leads from the end of a block at `before` (empty at the top of a page) to the end of this one."""
        raise NotImplementedError

    def close(self, path: Path, depth: int = 0) -> str:
        """What ends the boxes of `path` from `depth` on."""
        raise NotImplementedError

    def inline(self, runs: Runs, *, line_start: bool = False) -> str:
        runs = self.restyle(runs)
        if len(runs) == 1 and not runs[0].marks:
            return self.escape(runs[0].text, line_start)
        texts, markup = [""], []
        marks: tuple[str, ...] = ()
        space, kept = "", 0  # White space stays outside the marks that begin or end beside it.
        for run in (*runs, None):
            text, wanted = run or ("", ())
            code = CODE in wanted
            core, wanted = (text, wanted[:-1]) if code else (text.strip(), wanted)
            kept = shared_depth(marks[:kept], wanted)
            if run and not core:
                space += text
                continue
            for mark in reversed(marks[kept:]):
                markup.append(self.tag(mark)[1])
                texts.append("")
            lead = text.find(core)
            texts[-1] += space + text[:lead]
            for mark in wanted[kept:]:
                markup.append(self.tag(mark)[0])
                texts.append("")
            if code:
                markup.append(self.code_span(core))
            texts += [""] if code else [texts.pop() + core]
            marks, kept, space = wanted, len(wanted), text[lead + len(core) :]
        escaped = self.escape(GAP.join(texts), line_start).split(GAP)
        return "".join(map(str.__add__, escaped, [*markup, ""]))

    def restyle(self, runs: Runs) -> Runs:
        return runs

    def tag(self, mark: str) -> tuple[str, str]:
        return self.tags[mark] if mark in STYLES else (f'<a href="{html.escape(mark)}">', "</a>")

    def escape(self, text: str, line_start: bool) -> str:
        return html.escape(text, quote=False)

    def code_span(self, text: str) -> str:
        return f"<code>{html.escape(text, quote=False)}</code>"


class HtmlWriter(Writer):
    has_tables = True
    tags: ClassVar = {BOLD: ("<strong>", "</strong>"), ITALIC: ("<em>", "</em>"), STRIKE: ("<del>", "</del>")}

    def __init__(self, *, aligned: bool) -> None:
        self._aligns = {"l": ' align="left"', "c": ' align="center"', "r": ' align="right"'} if aligned else {}

    def write(self, before: Path, block: Block) -> str:
        path, leaf = block.path, block.path[-1]
        depth = shared_depth(before, path)
        if depth == len(path):
            start = "" if block.cells else block.join if leaf.kind == "code" else self.escape(block.join, False)
        elif depth < len(before) and _follows(before[depth], path[depth]):
            start = self.close(before, depth + 1) + "</li><li>" + self._open(path, depth + 1)
        else:
            start = self.close(before, depth) + self._open(path, depth)
        if leaf.kind == "code":
            return start + html.escape(block.text, quote=False)
        if leaf.kind == "table":
            name = "th" if block.header else "td"
            cells = zip(block.cells, leaf.label, strict=True)
            row = "".join(f"<{name}{self._aligns.get(side, '')}>{self.inline(cell)}</{name}>" for cell, side in cells)
            return start + (f"<thead><tr>{row}</tr></thead>" if block.header else f"<tr>{row}</tr>")
        return start + self.inline(block.runs)

    def close(self, path: Path, depth: int = 0) -> str:
        return "".join(_element(box)[1] for box in reversed(path[depth:]))

    def escape(self, text: str, line_start: bool) -> str:
        return html.escape(text, quote=False).replace("\n", "<br>")

    def _open(self, path: Path, depth: int) -> str:
        return "".join(_element(box)[0] for box in path[depth:])


_ELEMENTS = {
    "reasoning": ("<details><summary>Reasoning</summary>", "</details>"),
    "quote": ("<blockquote>", "</blockquote>"),
    "item": ("<ul><li>", "</li></ul>"),
    "paragraph": ("<p>", "</p>"),
    "lead": ("", ""),
    "rule": ("<hr>", ""),
    "code": ("<pre><code>", "</code></pre>"),
    "table": ("<table>", "</table>"),
}


def _element(box: Box) -> tuple[str, str]:
    if box.kind == "heading":
        return f"<h{box.number}>", f"</h{box.number}>"
    if box.number is not None:
        return "<ol><li>" if box.number == 1 else f'<ol start="{box.number}"><li>', "</li></ol>"
    if box.kind == "code" and box.label:
        return f'<pre><code class="language-{box.label}">', "</code></pre>"
    return _ELEMENTS[box.kind]


def _follows(one: Box, other: Box) -> bool:
    expected = None if one.number is None else one.number + 1
    return one.kind == other.kind == "item" and one.label == other.label and other.number == expected


class LineWriter(Writer):
    """Shows nesting by what each line starts with."""

    bullet = "• "
    quote = "> "
    rule = "———"
    heading_levels = 0
    indents_code = False

    def write(self, before: Path, block: Block) -> str:
        path, leaf = block.path, block.path[-1]
        depth = shared_depth(before, path)
        margin = "\n" + self.margin(path, len(path), items=leaf.kind != "code" or self.indents_code)
        if depth == len(path):
            return (block.join + self.body(block, first=False)).replace("\n", margin)
        start = self.close(before, depth)
        if before:
            blank = block.join == "\n\n" or (leaf.kind == "table" and depth == len(path) - 1)
            start += ("\n" + self.margin(path[:depth], depth, items=False, blank=True)) * blank + "\n"
        marked = any(box.kind == "item" for box in path[depth:])
        start += self.open(path, depth)
        start += self.margin(path, depth, items=marked or leaf.kind != "code" or self.indents_code)
        return start + self.body(block, first=True).replace("\n", margin)

    def open(self, path: Path, depth: int) -> str:
        return ""

    def close(self, path: Path, depth: int = 0) -> str:
        return ""

    def margin(self, path: Path, depth: int, *, items: bool, blank: bool = False) -> str:
        """What a line starts with; items from `depth` on show their markers."""
        margin = ""
        for index, box in enumerate(path):
            if box.kind == "item" and (items or (blank and any(inner.kind == "quote" for inner in path[index:]))):
                marker = self.bullet if box.number is None else f"{box.number}. "
                margin += marker if index >= depth else " " * len(marker)
            elif box.kind in ("quote", "reasoning"):
                margin += self.quote
        return margin

    def body(self, block: Block, *, first: bool) -> str:
        leaf, runs = block.path[-1], block.runs
        if leaf.kind == "rule":
            return self.rule
        if leaf.kind == "code":
            return self.code(block.text, leaf.label if first else None)
        if leaf.kind == "table":
            return self.row(block, first=first)
        if leaf.kind == "heading" and leaf.number:
            if leaf.number <= self.heading_levels:
                return ("#" * leaf.number + " ") * first + self.inline(runs)
            runs = tuple(Run(text, (BOLD, *(mark for mark in marks if mark != BOLD))) for text, marks in runs)
        return self.inline(runs, line_start=first or block.join == "\n")

    def code(self, text: str, language: str | None) -> str:
        """`language` is None once the code block is open."""
        return text

    def row(self, block: Block, *, first: bool) -> str:
        return " | ".join(map(self.inline, block.cells))


class PlainWriter(LineWriter):
    def inline(self, runs: Runs, *, line_start: bool = False) -> str:
        return unmarked(runs)
