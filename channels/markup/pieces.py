"""The form between Markdown and every dialect: a flat series of pieces, each knowing what it is nested in."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from channels.markup.maths import as_unicode

BOLD, ITALIC, STRIKE, CODE = "b", "i", "s", "code"
MATH, DISPLAY = "math", "display"
"""The text is TeX. `DISPLAY` asks for a line of its own, and becomes `MATH` before it is put in a piece."""
STYLES = (BOLD, ITALIC, STRIKE, CODE, MATH, DISPLAY)

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_VISIBLE = re.compile(
    "[^\\s\xad\u034f\u115f\u1160\u180e\u200b-\u200f\u202a-\u202e\u2060-\u206f\u2800\u3164\ufe00-\ufe0f\ufeff\uffa0\ufffc"
    "\u030a\u0333\u033f\U000e0000-\U000e007f]"
)


class TextSpan(NamedTuple):
    text: str
    marks: tuple[str, ...] = ()
    """Outermost first. Each is one of `STYLES` or else a link's address; `CODE` or `MATH` comes last."""


Spans = tuple[TextSpan, ...]
BoxKind = Literal[
    "reasoning", "quote", "item", "details",  # These hold other boxes.
    "paragraph", "lead", "summary", "heading", "rule", "code", "formula", "table",
]  # fmt: skip


@dataclass(frozen=True, slots=True, eq=False)
class Box:
    """One element of the document, compared by identity. A `lead` is the paragraph that starts a list item."""

    kind: BoxKind
    label: str = ""
    """An item's bullet or the sign after its number, code's language, or a table's alignments (`l`, `c`, `r`, `-`)."""
    number: int | None = None
    """An ordered item's number or a heading's level."""
    indent: int = 0
    """The columns by which an item's or a code block's content is indented in the source."""
    task: bool = False
    """The item's text begins with a check box."""
    written: int | None = None
    """An ordered item's number in the source, where every item may be `1.`."""
    jumps: int = 0
    """How often the numbers of the list have jumped, up to this item."""


Path = tuple[Box, ...]


class Piece(NamedTuple):
    """The content of the last box of `path`, or a stretch of it."""

    path: Path
    join: str
    """The white space between the piece before and this one."""
    spans: Spans = ()
    cells: tuple[Spans, ...] = ()
    """A table row has these instead of `spans`."""
    header: bool = False
    settled: bool = True

    @property
    def text(self) -> str:
        return "".join([span.text for span in self.spans])

    def slice(self, start: int, end: int) -> "Piece":
        spans, offset = [], 0
        for span in self.spans:
            if offset >= end:
                break
            if text := span.text[max(start - offset, 0) : end - offset]:
                # Half a formula is not a formula.
                halved = MATH in span.marks and text != span.text
                spans.append(TextSpan(text, (*span.marks[:-1], CODE) if halved else span.marks))
            offset += len(span.text)
        return self._replace(spans=tuple(spans))


def shared_depth(first: tuple[object, ...], second: tuple[object, ...]) -> int:
    if not first or first is second:
        return len(first)
    depth = 0
    for one, other in zip(first, second, strict=False):
        if one != other:
            break
        depth += 1
    return depth


def merged(spans: Iterable[TextSpan]) -> Spans:
    result: list[TextSpan] = []
    for span in spans:
        if result and result[-1].marks == span.marks and MATH not in span.marks:
            result[-1] = TextSpan(result[-1].text + span.text, span.marks)
        elif span.text:
            result.append(span)
    return tuple(result)


def with_mark(mark: str, spans: Iterable[TextSpan]) -> Spans:
    return tuple(TextSpan(text, (mark, *(inner for inner in marks if inner != mark))) for text, marks in spans)


def without_maths(spans: Spans) -> Spans:
    """Each formula as Unicode if it is simple, and else as code."""
    if not any(MATH in span.marks for span in spans):
        return spans
    return merged(_readable(span) if MATH in span.marks else span for span in spans)


def _readable(formula: TextSpan) -> TextSpan:
    text, marks = as_unicode(formula.text), formula.marks[:-1]
    return TextSpan(text, marks) if text else TextSpan(formula.text.replace("\n", " "), (*marks, CODE))


def link_of(marks: tuple[str, ...]) -> str:
    for mark in marks:
        if mark not in STYLES:
            return mark
    return ""


def address_note(label: str, address: str) -> str:
    """What to put after a link's label where it cannot be a link."""
    return "" if address in ("", label, f"mailto:{label}") else f" ({address})"


def unmarked(spans: Spans) -> str:
    if len(spans) == 1 and not spans[0].marks:
        return spans[0].text
    parts, label, address = [], "", ""
    for text, marks in (*without_maths(spans), TextSpan("")):
        if (link := marks and link_of(marks)) or address:
            if link != address:
                parts.append(address_note(label, address))
                label, address = "", link or ""
            label += text
        parts.append(text)
    return "".join(parts)


def clean(text: str) -> str:
    """Remove what platforms refuse: control characters and lone surrogates."""
    return _CONTROL.sub(lambda found: "\ufffd" if found[0] > "\xff" else " " * (found[0] in "\v\f\x85"), text)


def visible(text: str) -> bool:
    return bool(_VISIBLE.search(text))
