"""HTML as the text that a reader would see. Fetched pages, HTML files and mail all go through it."""

import re
from collections.abc import Iterable
from contextlib import suppress
from html.parser import HTMLParser
from itertools import pairwise
from urllib.parse import urljoin

_UNSEEN = frozenset({"script", "style", "template", "svg", "iframe"})
_BLOCKS = re.compile(
    r"title|p|div|br|hr|h[1-6]|[uod]l|li|d[td]|table|t[rdh]|pre|blockquote|section|article|header|footer|nav|main"
    r"|aside|form|option|summary|figcaption"
)
_HEADINGS = {f"h{level}": "#" * level + " " for level in range(1, 7)}
_SCRIPTS = {"sup": "^", "sub": "_"}
MAX_SPANNED_COLUMNS = 100
MAX_INDENT = 8


def readable(html: str, url: str) -> str:
    reader = _Reader(url)
    # Some versions of the parser raise on an unknown `<![`, and take quadratic time over broken markup in close().
    reader.feed(html.replace("<![", "<!") + " <br>")
    reader.finish()
    return "\n".join(reader.lines)


def table_row(cells: Iterable[str]) -> str:
    """One line, in which an empty cell keeps its place. A row of empty cells gives an empty string."""
    texts = ["<br>".join(cell.strip().splitlines()).replace("|", "\\|") for cell in cells]
    while texts and not texts[-1]:
        texts.pop()
    return " | ".join(texts)


class _Table:
    """Lets the lines of a row's cells be written as any others, and joins them into one when the row ends."""

    def __init__(self, lines: list[str]) -> None:
        self._lines = lines
        self._starts: list[int] = []
        """For each column of the row so far, the index of its first line."""
        self._row = 0
        self._spanned_until: dict[int, int] = {}
        """For a column, the first row that a tall cell above no longer covers."""
        self._next_column = 0
        self.is_layout = False
        """The row holds another table or a code block, which would be unreadable on one line."""

    def start_row(self) -> None:
        self.end_row()
        self._row += 1

    def start_cell(self, columns: int, rows: int) -> None:
        column = self._next_column
        while self._spanned_until.get(column, 0) > self._row:
            column += 1
        self._starts += [len(self._lines)] * (column + 1 - len(self._starts))
        self._next_column = max(column + 1, min(column + columns, MAX_SPANNED_COLUMNS))
        for covered in range(column, min(self._next_column, MAX_SPANNED_COLUMNS)):
            self._spanned_until[covered] = self._row + rows

    def end_row(self) -> None:
        if len(self._starts) > 1 and not self.is_layout:
            cells = ["\n".join(self._lines[start:end]) for start, end in pairwise([*self._starts, len(self._lines)])]
            self._lines[self._starts[0] :] = filter(None, [table_row(cells)])
        self._starts = []
        self._next_column = 0
        self.is_layout = False


class _Reader(HTMLParser):
    def __init__(self, url: str) -> None:
        super().__init__()
        self.lines: list[str] = []
        self._url = url
        self._line: list[str] = []
        self._marker = self._link = self._unseen = ""
        self._preformatted = False
        self._tables: list[_Table] = []
        self._lists: list[int | None] = []
        """For each open list, the number of its next item, or None if it has bullets."""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self._unseen:
            return
        if tag in _UNSEEN:
            self._unseen = tag
        elif _BLOCKS.fullmatch(tag):
            self._end_line()
            self._start_block(tag, dict(attrs))
        elif tag in _SCRIPTS and self._line and self._line[-1][-1:].isalnum():
            # Unmarked, ten to the power of six would read as 106.
            self._line.append(_SCRIPTS[tag])
        elif tag == "a" and (target := dict(attrs).get("href")) and not target.startswith("#"):
            with suppress(ValueError):
                self._link = urljoin(self._url, target)

    def handle_endtag(self, tag: str) -> None:
        if self._unseen:
            self._unseen = "" if tag == self._unseen else self._unseen
        elif _BLOCKS.fullmatch(tag):
            self._end_line()
            self._marker = ""
            self._end_block(tag)
        elif tag == "a":
            if self._line and self._link.startswith(("http://", "https://")):
                self._line.append(f" ({self._link})")
            self._link = ""

    def handle_data(self, data: str) -> None:
        if not self._unseen and (self._line or self._preformatted or data.strip()):
            self._line.append(data)

    def finish(self) -> None:
        self._end_line()
        while self._tables:
            self._tables.pop().end_row()

    def _start_block(self, tag: str, attrs: dict[str, str | None]) -> None:
        table = self._tables[-1] if self._tables else None
        if table and tag in ("table", "pre"):
            table.is_layout = True
        match tag:
            case "table":
                self._tables.append(_Table(self.lines))
            case "tr" if table:
                table.start_row()
            case "td" | "th" if table:
                table.start_cell(_number(attrs.get("colspan")), _number(attrs.get("rowspan")))
            case "ol" | "ul":
                self._lists.append(_number(attrs.get("start")) if tag == "ol" else None)
            case "li":
                self._marker = self._item_marker()
            case "pre":
                self._preformatted = True
            case _:
                self._marker = _HEADINGS.get(tag, self._marker)

    def _end_block(self, tag: str) -> None:
        match tag:
            case "table" if self._tables:
                self._tables.pop().end_row()
            case "tr" if self._tables:
                self._tables[-1].end_row()
            case "ol" | "ul" if self._lists:
                self._lists.pop()
            case "pre":
                self._preformatted = False

    def _item_marker(self) -> str:
        indent = "  " * min(len(self._lists) - 1, MAX_INDENT)
        number = self._lists[-1] if self._lists else None
        if number is None:
            return f"{indent}- "
        self._lists[-1] = number + 1
        return f"{indent}{number}. "

    def _end_line(self) -> None:
        text = "".join(self._line)
        self._line.clear()
        if text.strip():
            self.lines.append(self._marker + (text.strip("\r\n") if self._preformatted else " ".join(text.split())))
            self._marker = ""


def _number(attribute: str | None) -> int:
    return int(attribute) if attribute and re.fullmatch(r"[0-9]{1,9}", attribute) else 1
