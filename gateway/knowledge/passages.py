"""Cuts a document's text into passages that can be understood alone. No I/O."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

PASSAGE_BYTES = 1400
"""Bytes measure what a text says better than characters do, since a Chinese character takes three."""
MAX_PLACE_CHARS = 160
MAX_HEADER_CHARS = 400
_PLACE = re.compile(r"\[((?:Page|Slide) \d+|File: .{1,120})\]")
"""How the readers mark a page, a slide, or a file in an archive."""
_HEADING = re.compile(r"(#{1,6}) +(\S.*)")
_UNDERLINE = re.compile(r"={3,} *")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[-|: ]+")
_BREAKS = ("\n\n", "\n", ". ", "。", "! ", "? ", "।", "; ", "，", " ")
"""Where to cut, from the best place to the worst."""


class Passage(NamedTuple):
    place: str
    """Its page and its headings, where it has any."""
    text: str


class Hit(NamedTuple):
    """A passage with where it was found."""

    folder: str
    path: str
    number: int
    """A file's passages count from 1."""
    place: str
    text: str


def passages_of(text: str, *, is_table: bool = False) -> Iterator[Passage]:
    """`is_table` says that the first line names the columns of all the others."""
    for place, lines in _sections(text):
        header = lines[0] if is_table else ""
        for number, piece in enumerate(_pieces("\n".join(lines))):
            # A row says little without the names of its columns.
            continues = number and (is_table or _is_row(piece.partition("\n")[0]))
            whole = f"{header}\n{piece}" if continues and 0 < len(header) <= MAX_HEADER_CHARS else piece
            yield Passage(place, whole)
            header = header if is_table else _open_header(whole)


def _sections(text: str) -> Iterator[tuple[str, list[str]]]:
    """The lines of each page, or else under each heading. A heading with no text of its own goes with the next one."""
    page = ""
    headings: list[tuple[int, str]] = []
    lines: list[str] = []
    has_text = in_code = False
    for line in _with_plain_headings(text.splitlines()):
        in_code ^= line.lstrip().startswith(("```", "~~~"))
        marker = _PLACE.fullmatch(line)
        heading = None if in_code or page.startswith(("Page", "Slide")) else _HEADING.fullmatch(line)
        if (marker and lines) or (heading and has_text):
            yield _place(page, headings), lines
            lines = []
            has_text = False
        if marker:
            page = marker[1]
            headings = []
            in_code = False
        elif lines or line.strip():
            lines.append(line)
            has_text |= bool(line.strip()) and not heading
        if heading:
            level = len(heading[1])
            headings = [*(each for each in headings if each[0] < level), (level, heading[2].strip("#* "))]
    if lines:
        yield _place(page, headings), lines


def _with_plain_headings(lines: list[str]) -> Iterator[str]:
    """Writes a heading that is underlined as one that begins with `#`."""
    for before, line, after in zip(["", *lines], lines, [*lines[1:], ""], strict=False):
        if not before.strip() and line.strip() and _UNDERLINE.fullmatch(after):
            yield f"# {line}"
        else:
            yield line


def _place(page: str, headings: list[tuple[int, str]]) -> str:
    return " > ".join(filter(None, [page, *(title for _, title in headings[-2:])]))[:MAX_PLACE_CHARS]


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        piece = text[start : start + PASSAGE_BYTES].encode(errors="replace")[:PASSAGE_BYTES].decode(errors="ignore")
        if start + len(piece) < len(text):
            ends = (found + len(each) for each in _BREAKS if (found := piece.rfind(each, len(piece) // 4)) >= 0)
            piece = piece[: next(ends, len(piece))]
        start += len(piece)
        if piece.strip():
            yield piece.strip("\n").rstrip()


def _open_header(piece: str) -> str:
    """The head of the table with which it ends, if it ends with one."""
    rows = list(takewhile(_is_row, reversed(piece.split("\n"))))[::-1]
    return "\n".join(rows[:2] if rows[1:] and _TABLE_RULE.fullmatch(rows[1]) else rows[:1])


def _is_row(line: str) -> bool:
    return line.startswith("|") or " | " in line
