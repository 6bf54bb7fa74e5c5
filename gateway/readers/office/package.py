"""A ZIP file of XML parts, as Office, OpenDocument and EPUB files are, and what is learned while it is prepared."""

import posixpath
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from io import BytesIO
from itertools import pairwise
from typing import Any
from urllib.parse import unquote
from zipfile import ZIP_DEFLATED, ZipFile

from lxml import etree

Element = Any
"""lxml has no type annotations."""
Marks = tuple[str, str]
"""What is written before and after a stretch of text to say how it is shown."""
PLAIN = ("", "")
HIDDEN = ("[hidden: ", "]")
DELETED = ("[deleted: ", "]")
INSERTED = ("[inserted: ", "]")
STRUCK = ("~~", "~~")
RAISED = ("^", "")
LOWERED = ("_", "")
HIDDEN_SLIDE = "[This slide is hidden.]"
_MAX_KEPT_GAP = 12
_SAFE = {"resolve_entities": False, "recover": True}


@dataclass
class Sheet:
    """What anydoc does not tell of a sheet. In the prepared file, each row's first cell holds the row's number."""

    name: str
    is_hidden: bool
    columns: list[int] = field(default_factory=list)
    """The columns that the prepared file has, counted from 1. Wide empty stretches are dropped."""
    last_row: int = 0
    marks: dict[tuple[int, int], Marks] = field(default_factory=dict)
    """By the row's place in the prepared file, and the column."""
    remarks: list[str] = field(default_factory=list)
    """Lines for what lies on the sheet and in no cell, such as text boxes."""


@dataclass
class Prepared:
    content: bytes = b""
    preface: list[str] = field(default_factory=list)
    sheets: list[Sheet] = field(default_factory=list)
    row_numbers: list[list[int]] = field(default_factory=list)
    """For each table of a workbook that has no `sheets`, the numbers of its rows."""
    unread: Counter[str] = field(default_factory=Counter)
    """What is left out, by the names that `left_out` knows."""
    notes: list[str] = field(default_factory=list)
    is_cut: bool = False
    bold: Marks = PLAIN
    italic: Marks = PLAIN


class Package:
    def __init__(self, content: bytes) -> None:
        self._archive = ZipFile(BytesIO(content))
        self._changed: dict[str, bytes] = {}
        self.names = dict.fromkeys(self._archive.namelist())

    def read(self, name: str) -> bytes:
        return self._archive.read(name) if name in self.names else b""

    def xml(self, name: str) -> Element:
        """A part that is missing gives an empty element."""
        content = self.read(name)
        root = etree.fromstring(content, etree.XMLParser(**_SAFE)) if content else None
        return etree.Element("missing") if root is None else root

    def stream(self, name: str, *tags: str) -> Iterator[Element]:
        """The elements with these names, of a part that may be too large to hold. Each is dropped after its turn."""
        if name in self.names:
            for _, element in etree.iterparse(self._archive.open(name), tag=[f"{{*}}{t}" for t in tags], **_SAFE):
                yield element
                element.clear()
                if element.getparent() is not None:
                    element.getparent().remove(element)

    def links(self, name: str, kind: str) -> dict[str, str]:
        """The parts or addresses of one kind that a part refers to, by the id that it uses for them."""
        folder, base = posixpath.split(name)
        links = {}
        for link in self.xml(posixpath.join(folder, "_rels", f"{base}.rels")):
            if link.get("Type", "").endswith(f"/{kind}"):
                target = link.get("Target", "")
                path = posixpath.normpath(posixpath.join(folder, unquote(target))).lstrip("/")
                links[link.get("Id")] = target if link.get("TargetMode") == "External" else path
        return links

    def linked(self, name: str, *kinds: str) -> list[str]:
        return [path for kind in kinds for path in self.links(name, kind).values()]

    def main(self, usual: str) -> str:
        return next(iter(self.linked("", "officeDocument")), usual)

    def write(self, name: str, content: Element | bytes) -> None:
        self._changed[name] = content if isinstance(content, bytes) else etree.tostring(content, encoding="utf-8")

    def packed(self) -> bytes:
        with ZipFile(buffer := BytesIO(), "w", ZIP_DEFLATED, compresslevel=0) as copy:
            for name in self.names:
                copy.writestr(name, self._changed[name] if name in self._changed else self.read(name))
        return buffer.getvalue()


def local(element: Element) -> str:
    """An element's name without its namespace, which differs between the versions of a format."""
    return str(element.tag).rpartition("}")[2]


def attribute(element: Element, name: str, default: str = "") -> str:
    """By its name in any namespace. The element may be None."""
    items = () if element is None else element.items()
    return next((str(value) for key, value in items if key.rpartition("}")[2] == name), default)


def link_id(element: Element) -> str:
    return next((str(value) for key, value in element.items() if key.endswith("}id")), "")


def kin(element: Element, name: str, text: str | None = None) -> Element:
    """A new element in the namespace of another."""
    made = element.makeelement(etree.QName(etree.QName(element).namespace, name))
    made.text = text
    return made


def is_on(value: str | None) -> bool:
    return value in ("1", "true", "on")


def text_of(element: Element) -> str:
    """The text of an Office element on one line, with a space between its paragraphs."""
    pieces = (
        " " if local(each) in ("p", "br", "tab") else each.text or ""
        for each in element.iter("{*}t", "{*}p", "{*}br", "{*}tab")
        if next(each.iterancestors("{*}Fallback"), None) is None
    )
    return " ".join("".join(pieces).split())


def comment(text: str, author: str = "") -> str:
    return f"[Comment by {author}: {text}]" if author else f"[Comment: {text}]"


def merged(columns: int, rows: int) -> str:
    spans = [f"{count} {unit}" for count, unit in ((columns, "columns"), (rows, "rows")) if count > 1]
    return f" [merged across {' and '.join(spans)}]" if spans else ""


def kept_columns(used: set[int]) -> list[int]:
    """Those in use, and narrow gaps between them, which a merged cell may span."""
    ordered = sorted(used)
    gaps = (range(left, right) for left, right in pairwise(ordered) if right - left <= _MAX_KEPT_GAP)
    return sorted(used.union(*gaps))


def nested(*marks: Marks) -> Marks:
    """Several marks as one, with the first outermost."""
    return "".join(before for before, _ in marks), "".join(after for _, after in reversed(marks))
