"""Cuts a document's text into passages that can be understood alone. No I/O."""

import re
from collections.abc import Iterator
from typing import NamedTuple

PASSAGE_BYTES = 1400
"""Bytes measure what a text says better than characters do, since a Chinese character takes three."""
MAX_PLACE_CHARS = 160
MAX_HEADER_CHARS = 400
_PLACE = re.compile(r"\[((?:Page|Slide|Sheet)\b.{0,120})\]")
"""How the readers mark a page, a slide or a sheet."""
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
        has_columns = is_table or place.startswith("Sheet")
        header = lines[0] if has_columns and not lines[0].startswith("|") else ""
        for piece in _pieces("\n".join(lines)):
            # A row says little without the names of its columns.
            continues = header and len(header) <= MAX_HEADER_CHARS and not piece.startswith(header)
            continues = continues and (piece.startswith("|") or not header.startswith("|"))
            yield Passage(place, f"{header}\n{piece}" if continues else piece)
            header = _last_header(piece) or header


def _sections(text: str) -> Iterator[tuple[str, list[str]]]:
    """The lines under each heading and on each page. A heading with no text of its own goes with the next one."""
    page = ""
    headings: list[tuple[int, str]] = []
    lines: list[str] = []
    has_text = in_code = False
    for line in _with_plain_headings(text.splitlines()):
        in_code ^= line.lstrip().startswith(("```", "~~~"))
        marker = _PLACE.fullmatch(line)
        heading = None if in_code else _HEADING.fullmatch(line)
        if (marker or heading) and has_text:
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
        if line.strip() and _UNDERLINE.fullmatch(after):
            yield f"# {line}"
        elif not (before.strip() and _UNDERLINE.fullmatch(line)):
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


def _last_header(piece: str) -> str:
    """The head of the last Markdown table that begins in it."""
    lines = piece.split("\n")
    rules = [number for number, line in enumerate(lines) if number and _TABLE_RULE.fullmatch(line)]
    return "\n".join(lines[rules[-1] - 1 : rules[-1] + 1]) if rules else ""
