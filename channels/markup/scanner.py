"""CommonMark's block structure, read a line at a time.

markdown-it parses what is inside a block. Its own block parser cannot resume inside a list, quote, fence or table,
and it drops extra cells and deeply nested text; the tests compare this one with it.
"""

import re
from copy import copy

from channels.markup.leaves import Code, Leaf, MonospaceTable, Prose, Table
from channels.markup.pieces import Box, Path, Piece, Span, clean
from channels.markup.renderer import Renderer
from channels.markup.tables import alignments, split_row

_LONGEST_LINE = 2000  # A longer one is read in parts, as prose or code.
_LINE_PART = 300
_DEEPEST = 8  # Markers nested deeper stay text.

_LINE_END = re.compile(r"\r\n|\n|\r(?=[^\n])")
_QUOTE = re.compile(r" {0,3}>")
_ITEM = re.compile(r" {0,3}(?:([-+*])|([0-9]{1,9})([.)]))(?=[ \t]|$)")
_RULE = re.compile(r"([-*_])[ \t]*(?:\1[ \t]*){2,}$")
_FENCE = re.compile(r"(`{3,}+(?!.*`)|~{3,})[ \t]*(?:([\w+#.-]{1,30})(?!\S))?(.*)", re.ASCII)
_HEADING = re.compile(r"(#{1,6})(?:[ \t]+|$)(.*)")
_HEADING_END = re.compile(r"(?:^|[ \t])#+$")
_UNDERLINE = re.compile(r"(=+|-+)[ \t]*$")
_ONLY_MARKERS = re.compile(r"[\s>#*+=_`~|:-]*")
_HALF_FENCE = re.compile(r"[\s>]*[`~]*\s*")
_NO_ITEM = re.compile(r"[^\s0-9*+-]|[*+-]\S|[0-9]+[^0-9.)]")

Event = Piece | None
"""None follows a top-level element, as soon as it is surely finished."""


class Scanner:
    """Reads one segment. What it gives depends on the text alone, not on the steps in which that arrived."""

    def __init__(self, kind: str, renderer: Renderer) -> None:
        self._kind, self._renderer = kind, renderer
        self._root: Path = (Box("reasoning"),) if kind == "reasoning" else ()
        self._path: Path = ()
        self._leaf: Leaf | None = None
        self._position = 0
        self._mid_line = False
        self._last_line = ""
        self._blank_lines = 1
        self._bare = False  # The innermost quote or item has no content yet.
        self._events: list[Event] = []

    def read(self, text: str) -> list[Event]:
        """What more text cannot change. `text` starts with that of the call before."""
        self._events = []
        while True:
            start, stop = self._position, self._position + (_LINE_PART if self._mid_line else _LONGEST_LINE)
            found = _LINE_END.search(text, start, stop + 2)
            if found and found.start() <= stop:
                self._position = found.end()
                self._feed(text[start : found.start()])
            elif len(text) >= stop + 2:
                self._position = stop
                self._feed(text[start:stop], complete=False)
            else:
                break
        # The first characters after a blank line can already tell that a list is over.
        after_item = self._path and self._path[0].kind == "item" and self._blank_lines and not self._mid_line
        if after_item and _NO_ITEM.match(clean(text[start : start + 12])):
            self._leave(0)
        return self._events

    def rest(self, text: str, *, growing: bool) -> list[Event]:
        """What follows the result of `read` if the text ends here. The scanner stays as it is."""
        ahead = copy(self)
        ahead._leaf, ahead._events = copy(self._leaf), []
        line = clean(text[self._position :])
        if growing:
            ahead._preview(line)
        else:
            if line:
                ahead._feed(line)
            ahead._leave(0)
        return ahead._events

    def _preview(self, line: str) -> None:
        undecided = _HALF_FENCE if isinstance(self._leaf, Code) else _ONLY_MARKERS
        mid_line = self._mid_line or not undecided.fullmatch(line)
        if mid_line:
            self._feed(line)
        last = self._last_line
        if last.startswith("|") and self._start_table("-" * len(split_row(last))):
            mid_line = True
        if self._leaf:
            self._events += self._leaf.preview(mid_line=mid_line)
        elif self._bare and self._path[-1].number is not None:
            self._events.append(Piece(self._open(Box("lead")), "\n", settled=False))

    def _feed(self, line: str, *, complete: bool = True) -> None:
        line = clean(line)
        if self._mid_line:
            self._events += self._leaf.add(line) if self._leaf else []
        elif self._kind in ("note", "code"):
            self._literal_line(line, complete)
        else:
            self._line(line, complete)
        self._mid_line = not complete
        if not complete and isinstance(self._leaf, Prose):
            self._events += self._leaf.drain()

    def _literal_line(self, line: str, complete: bool) -> None:
        if self._kind == "code":
            self._add(self._leaf or Code(self._open(Box("code")), "\n\n", self._renderer.linkable), line)
        elif line.strip() or not complete:
            leaf = self._leaf or Prose(self._open(Box("paragraph")), "\n\n", self._renderer.linkable, literal=True)
            self._add(leaf, line.lstrip())
        else:
            self._leave(0)

    def _line(self, line: str, complete: bool) -> None:
        line, depth = self._inside(line)
        leaf = self._leaf if depth == len(self._path) else None
        if isinstance(leaf, Code) and self._code_line(leaf, line, complete):
            return
        if isinstance(leaf, Prose) and complete and _indent(line) < 4 and self._underline(leaf, line.lstrip(" ")):
            return
        outer = depth
        while depth < _DEEPEST and (inner := self._enter(line, depth)) is not None:
            line, depth = inner, depth + 1
        if line.strip(" \t") or not complete:
            self._content(line, depth, complete)
        elif depth == outer:
            self._leave(depth)
            self._blank_lines = 1

    def _inside(self, line: str) -> tuple[str, int]:
        """The line without the prefixes of the open quotes and items that it continues, and their number."""
        for depth, box in enumerate(self._path):
            if box.kind == "quote" and (quote := _QUOTE.match(line)):
                line = _dedent(line[quote.end() :], 1)
            elif box.kind == "item" and (_indent(line) >= box.indent or not line.strip(" \t")):
                line = _dedent(line, box.indent)
            else:
                return line, depth
        return line, len(self._path)

    def _enter(self, line: str, depth: int) -> str | None:
        """Open the quote or item that the line starts, if any, and give the rest of the line."""
        if quote := _QUOTE.match(line):
            self._leave(depth)
            self._path, self._bare = (*self._path, Box("quote")), True
            return _dedent(line[quote.end() :], 1)
        if not (item := _ITEM.match(line)) or _RULE.match(line.lstrip(" ")):
            return None
        content, sign, number = line[item.end() :], item[1] or item[3], int(item[2]) if item[2] else None
        empty = not content.strip(" \t")
        if depth == len(self._path) and _is_paragraph(self._leaf) and (empty or number not in (None, 1)):
            return None
        before = self._path[depth] if depth < len(self._path) and self._path[depth].label == sign else None
        if before and before.number is not None:
            number = before.number + 1
        spaces = _indent(" " * item.end() + content) - item.end()
        padding = 1 if empty or spaces > 4 else spaces
        self._leave(depth, same_list=before is not None)
        self._path, self._bare = (*self._path, Box("item", sign, number, item.end() + padding)), True
        return " " * (spaces - padding) + content.lstrip(" \t")

    def _code_line(self, code: Code, line: str, complete: bool) -> bool:
        text = line.strip(" \t")
        if (
            code.fence
            and complete
            and text.startswith(code.fence)
            and not text.strip(code.fence[0])
            and _indent(line) < 4
        ):
            self._leave(len(self._path))
        elif not code.fence and not text and complete:
            self._blank_lines += 1
        elif code.fence or _indent(line) >= 4:
            self._add(code, "\n" * min(self._blank_lines, 100) + _dedent(line, code.path[-1].indent))
        else:
            return False
        return True

    def _underline(self, prose: Prose, line: str) -> bool:
        """Let the line turn the paragraph into a heading, or its last line into a table's header."""
        if self._start_table(alignments(self._last_line, line)):
            return True
        if not prose.started and _is_paragraph(prose) and (underline := _UNDERLINE.match(line)):
            prose.path = (*prose.path[:-1], Box("heading", number=1 if "=" in underline[1] else 2))
            self._leave(len(self._path))
            return True
        return False

    def _start_table(self, aligns: str) -> bool:
        prose, header = self._leaf, self._last_line
        if not aligns or not isinstance(prose, Prose) or not prose.text.endswith(header):
            return False
        prose.text = prose.text.removesuffix(header)
        self._leave(len(self._path))
        join = "\n\n" if prose.text or prose.started else prose.join
        table, box = (Table, Box("table", aligns)) if self._renderer.has_tables else (MonospaceTable, Box("code"))
        self._add(table(self._open(box), join, prose.linkable, aligns=aligns), header)
        return True

    def _content(self, line: str, depth: int, complete: bool) -> None:
        text, indent, links = line.lstrip(" \t"), _indent(line), self._renderer.linkable
        may_start = complete and indent < 4 and text[0] in "`~#-*_"
        fence, heading, rule = (may_start and start.match(text) for start in (_FENCE, _HEADING, _RULE))
        in_table = isinstance(self._leaf, Table) and depth == len(self._path) and complete and indent < 4
        if self._leaf and not (fence or heading or rule) and (in_table or _is_paragraph(self._leaf)):
            self._add(self._leaf, text)
            self._last_line = text if complete and indent < 4 else ""
            return
        self._leave(depth)
        join = "\n\n" if self._blank_lines else "\n"
        if fence:
            if caption := fence[3].strip():
                self._events.append(Piece(self._open(Box("paragraph")), join, (Span(caption),), settled=False))
                join = "\n"
            self._leaf = Code(self._open(Box("code", fence[2] or "", indent=indent)), join, links, fence=fence[1])
        elif heading:
            title = heading[2] if not heading[2].rstrip().endswith("#") else _HEADING_END.sub("", heading[2].rstrip())
            self._add(Prose(self._open(Box("heading", number=len(heading[1]))), join, links), title)
        elif rule:
            self._events.append(Piece(self._open(Box("rule")), "\n\n"))
        elif indent >= 4:
            self._add(Code(self._open(Box("code", indent=4)), join, links), _dedent(line, 4))
        else:
            lead = self._bare and self._path[-1].kind == "item"
            self._add(Prose(self._open(Box("lead" if lead else "paragraph")), join, links), text)
            self._last_line = text if complete else ""

    def _open(self, box: Box) -> Path:
        self._bare, self._blank_lines = False, 0
        return (*self._root, *self._path, box)

    def _add(self, leaf: Leaf, line: str) -> None:
        self._leaf, self._blank_lines = leaf, 0
        self._events += leaf.add("\n" + line)

    def _leave(self, depth: int, *, same_list: bool = False) -> None:
        """End the open leaf, and the quotes and items beyond `depth`."""
        if self._leaf:
            self._events += self._leaf.end()
        elif self._bare and depth < len(self._path) and self._path[-1].kind == "item":
            join = "\n\n" if self._blank_lines else "\n"
            self._events.append(Piece(self._open(Box("lead")), join))
        self._bare = self._bare and depth == len(self._path)
        self._leaf, self._path, self._last_line = None, self._path[:depth], ""
        if not depth and not same_list:
            self._events.append(None)


def _is_paragraph(leaf: Leaf | None) -> bool:
    return leaf is not None and leaf.path[-1].kind in ("paragraph", "lead")


def _indent(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip(" \t"))].expandtabs(4))


def _dedent(line: str, columns: int) -> str:
    """Tabs beyond `columns` stay tabs."""
    used = 0
    for index, char in enumerate(line[: columns + 1]):
        if used >= columns or char not in " \t":
            return " " * (used - columns) + line[index:]
        used += 4 - used % 4 if char == "\t" else 1
    return ""
