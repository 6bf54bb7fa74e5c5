"""The block structure of Markdown, read a line at a time.

The scanner holds the open quotes, list items and `<details>` as a path, and the open paragraph, code block or table as
a leaf. Each line first continues as much of the path as it can, may then open new boxes, and gives the rest to a leaf.
A CommonMark library cannot resume inside a list, quote, fence or table, so it would read the whole reply again for
every frame. The tests compare this scanner with one.
"""

import re
from copy import copy

from channels.markup import fences
from channels.markup.fences import Fence
from channels.markup.formulas import LONGEST_FORMULA, awaited_closer
from channels.markup.leaves import Code, Leaf, Prose
from channels.markup.pieces import Box, Path, Piece, TextSpan, clean
from channels.markup.prefixes import RULE, after_quote, continued, dedent, indent, item_start
from channels.markup.renderer import Renderer
from channels.markup.tables import Table, TextTable, alignments, split_row

_LONGEST_LINE = 2000  # A longer one is read in parts, as prose or code.
_LINE_PART = 300
_DEEPEST = 8  # Markers nested deeper stay text.

_LINE_END = re.compile(r"\r\n|\n|\r(?=[^\n])")
_HEADING = re.compile(r"(#{1,6})(?:[ \t]+|$)(.*)")
_HEADING_END = re.compile(r"(?:^|[ \t])#+$")
_UNDERLINE = re.compile(r"(={3,}|-{3,})[ \t]*$")
_ONLY_MARKERS = re.compile(r"[\s>#*+=_`~|:-]*")
_ONLY_NUMBER = re.compile(r"[\s>]*[0-9]+[.)]\s+")
_HALF_FENCE = re.compile(r"[\s>]*(?:`+|~+)?\s*")
_NO_ITEM = re.compile(r"[^\s0-9*+<-]|[*+-]\S|[0-9]+[^0-9.)]")
_NOT_TEX = re.compile(r"\s*(?:```|~~~|#{1,6} |\*\*\w)")
_DETAILS = re.compile(r"<details(?: open)?>(?!\s+\w)")
_END_TAG = re.compile(r"</(details|summary)>(?!`)")
_BOLD_TAG = re.compile(r"</?(?:b|strong)>")
_TAGS = ("<details>", "<details open>", "</details>", "<summary>", "</summary>")

Event = Piece | None
"""None follows a top-level element, as soon as it is surely finished."""


class Scanner:
    """Reads one segment. What it gives depends on the text alone, not on the steps in which that arrived."""

    def __init__(self, kind: str, renderer: Renderer) -> None:
        self._kind = kind
        self._renderer = renderer
        self._root: Path = (Box("reasoning"),) if kind == "reasoning" else ()
        self._path: Path = ()
        self._leaf: Leaf | None = None
        self._position = 0
        self._mid_line = False
        self._last_line = ""
        self._blank_lines = 1
        self._fence: Fence | None = None
        self._formula_closer = ""  # Set while the paragraph is inside a displayed formula.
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
        if after_item and not self._formula_closer and _NO_ITEM.match(clean(text[start : start + 12])):
            self._leave(0)
        return self._events

    def rest(self, text: str, *, growing: bool) -> list[Event]:
        """What follows the result of `read` if the text ends here. The scanner stays as it is."""
        ahead = copy(self)
        ahead._leaf = copy(self._leaf)
        ahead._events = []
        line = clean(text[self._position :])
        if growing:
            ahead._preview(line)
        else:
            if line:
                ahead._feed(line)
            ahead._leave(0)
        return ahead._events

    def _preview(self, line: str) -> None:
        _, angle, tail = line.rpartition("<")
        if angle and not isinstance(self._leaf, Code) and any(tag[1:-1].startswith(tail) for tag in _TAGS):
            line = line.removesuffix(angle + tail)
        undecided = _HALF_FENCE if isinstance(self._leaf, Code) else _ONLY_MARKERS
        may_be_item = _is_paragraph(self._leaf) and _ONLY_NUMBER.fullmatch(line)
        mid_line = self._mid_line or not (may_be_item or undecided.fullmatch(line))
        if mid_line:
            self._feed(line)
            # The stars of `1. ***` look like a rule until the next character comes.
            if self._events and (rule := self._events[-1]) and rule.path[-1].kind == "rule":
                self._events[-1] = rule._replace(settled=False)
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
            self._add(self._leaf or Code(self._open(Box("code")), "\n\n", self._renderer), line)
        elif line.strip() or not complete:
            leaf = self._leaf or Prose(self._open(Box("paragraph")), "\n\n", self._renderer, literal=True)
            self._add(leaf, line.lstrip())
        else:
            self._leave(0)

    def _line(self, line: str, complete: bool) -> None:
        line, depth = continued(line, self._path)
        leaf = self._leaf if depth == len(self._path) else None
        if isinstance(leaf, Code) and self._code_line(leaf, line, complete):
            return
        if self._formula_closer and self._formula_line(line):
            return
        if isinstance(leaf, Prose) and complete and indent(line) < 4 and self._underline(leaf, line.lstrip(" ")):
            return
        outer = depth
        while depth < _DEEPEST and (inner := self._enter(line, depth)) is not None:
            line, depth = inner, depth + 1
        if line.strip(" \t") or not complete:
            self._content(line, depth, complete)
        elif depth == outer:
            self._leave(depth)
            self._blank_lines = 1

    def _enter(self, line: str, depth: int) -> str | None:
        """Open the quote or item that the line starts, if any, and give the rest of the line."""
        if (rest := after_quote(line)) is not None:
            self._leave(depth)
            self._path = (*self._path, Box("quote"))
            self._bare = True
            return rest
        previous = self._path[depth] if depth < len(self._path) else None
        if not (start := item_start(line, previous)):
            return None
        item, rest = start
        if (
            depth == len(self._path)
            and _is_paragraph(self._leaf)
            and (not rest.strip() or item.number not in (None, 1))
        ):
            return None
        # Outside a list a plus is a sum, a diff or a point in favour, and so is a minus in the line after it.
        signed = item.label == "+" or (item.label == "-" and self._last_line.startswith("+ "))
        if signed and not any(box.kind == "item" for box in self._path[:depth]):
            return None
        self._leave(depth, same_list=previous is not None and previous.label == item.label)
        self._path = (*self._path, item)
        self._bare = True
        return rest

    def _code_line(self, code: Code, line: str, complete: bool) -> bool:
        """Whether the line belongs to the open code block."""
        blank = complete and not line.strip(" \t")
        fence, margin = self._fence, code.path[-1].indent
        if fence and fence.undecided:
            if blank:
                return False
            self._add(code, dedent(fence.undecided, margin))
            fence = fence._replace(undecided="", inner=1)
        if fence:
            self._fence = fence.read(line, indented=not complete or indent(line) >= 4)
            if not self._fence:
                self._leave(len(self._path))
            elif not self._fence.undecided:
                self._add(code, dedent(line, margin))
        elif blank:
            self._blank_lines += 1
        elif indent(line) >= 4:
            self._add(code, "\n" * min(self._blank_lines, 100) + dedent(line, margin))
        else:
            return False
        return True

    def _formula_line(self, line: str) -> bool:
        """Whether the line belongs to the open formula, in which `- 4ac` is no item and `=` no underline."""
        if not self._leaf or len(self._leaf.text) > LONGEST_FORMULA or _NOT_TEX.match(line):
            self._formula_closer = ""
            return False
        self._prose_line(self._leaf, line.lstrip(" \t"), may_be_header=False)
        self._blank_lines = int(not line.strip())
        return True

    def _prose_line(self, leaf: Leaf, text: str, *, may_be_header: bool) -> None:
        self._add(leaf, text)
        self._last_line = text if may_be_header else ""
        if _is_paragraph(leaf) and not text.startswith("|"):
            in_list = any(box.kind == "item" for box in self._path)
            self._formula_closer = awaited_closer(text, self._formula_closer, in_list=in_list)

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
        if len(aligns) <= self._renderer.table_columns:
            self._add(Table(self._open(Box("table", aligns)), join, self._renderer, aligns=aligns), header)
        else:
            self._add(TextTable(self._open(Box("code")), join, self._renderer, aligns=aligns), header)
        return True

    def _content(self, line: str, depth: int, complete: bool) -> None:
        text, margin, renderer = line.lstrip(" \t"), indent(line), self._renderer
        if complete and "<" in text and self._details_tag(text, depth):
            return
        may_start = complete and margin < 4 and text[0] in "`~#-*_"
        fence, heading, rule = (may_start and start.match(text) for start in (fences.OPENING, _HEADING, RULE))
        in_table = isinstance(self._leaf, Table) and depth == len(self._path) and complete and margin < 4
        if self._leaf and not (fence or heading or rule) and (in_table or _is_paragraph(self._leaf)):
            self._prose_line(self._leaf, text, may_be_header=complete and margin < 4)
            return
        self._leave(depth)
        join = "\n\n" if self._blank_lines else "\n"
        if fence:
            if caption := fence[3].strip():
                self._events.append(Piece(self._open(Box("paragraph")), join, (TextSpan(caption),), settled=False))
                join = "\n"
            self._fence = Fence(fence[1], fence[2] or "")
            self._leaf = Code(self._open(Box("code", fence[2] or "", indent=margin)), join, renderer)
        elif heading:
            title = heading[2] if not heading[2].rstrip().endswith("#") else _HEADING_END.sub("", heading[2].rstrip())
            self._add(Prose(self._open(Box("heading", number=len(heading[1]))), join, renderer), title)
        elif rule:
            self._events.append(Piece(self._open(Box("rule")), "\n\n"))
        elif margin >= 4:
            self._add(Code(self._open(Box("code", indent=4)), join, renderer), dedent(line, 4))
        else:
            lead = self._bare and self._path[-1].kind == "item"
            prose = Prose(self._open(Box("lead" if lead else "paragraph")), join, renderer)
            self._prose_line(prose, text, may_be_header=complete)

    def _details_tag(self, text: str, depth: int) -> bool:
        """Whether the line has a tag of `<details>` that is meant as one. If so, the line has been read."""
        details = [index for index, box in enumerate(self._path) if box.kind == "details"]
        if depth < _DEEPEST and (found := _DETAILS.match(text)):
            self._leave(depth)
            self._path, rest = (*self._path, Box("details")), text[found.end() :]
        elif depth - 1 in details and text.startswith("<summary>"):
            self._leave(depth)
            self._leaf = Prose(self._open(Box("summary")), "\n\n", self._renderer)
            rest = _BOLD_TAG.sub("", text.removeprefix("<summary>"))
        elif details and (found := _END_TAG.search(text)):
            if before := text[: found.start()].strip():
                self._content(before, depth, True)
            self._leave(min(details[-1] + (found[1] == "summary"), len(self._path)))
            self._blank_lines, rest = int(found[1] == "details"), text[found.end() :]
        else:
            return False
        if rest.strip():
            self._content(rest.strip(), len(self._path), True)
        return True

    def _open(self, box: Box) -> Path:
        self._bare = False
        self._blank_lines = 0
        return (*self._root, *self._path, box)

    def _add(self, leaf: Leaf, line: str) -> None:
        self._leaf = leaf
        self._blank_lines = 0
        self._events += leaf.add("\n" + line)

    def _leave(self, depth: int, *, same_list: bool = False) -> None:
        """End the open leaf, and the quotes and items beyond `depth`."""
        if self._leaf:
            self._events += self._leaf.end()
        elif self._bare and depth < len(self._path) and self._path[-1].kind == "item":
            join = "\n\n" if self._blank_lines else "\n"
            self._events.append(Piece(self._open(Box("lead")), join))
        self._bare = self._bare and depth == len(self._path)
        self._leaf = None
        self._path = self._path[:depth]
        self._last_line = ""
        self._fence = None
        self._formula_closer = ""
        if not depth and not same_list:
            self._events.append(None)


def _is_paragraph(leaf: Leaf | None) -> bool:
    return leaf is not None and leaf.path[-1].kind in ("paragraph", "lead", "summary")
