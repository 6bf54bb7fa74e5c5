"""The two kinds of Markdown that Teams shows. The ordinary one has no tables or headings, and takes HTML."""

import re

from channels.markup.as_commonmark import CommonMarkRenderer
from channels.markup.dialect import Dialect, utf16_length
from channels.markup.pieces import Path, Piece

PAGE_SIZE = 12_000
"""A message holds 40,000 characters of JSON, and a page takes more room as a card."""
_ESCAPED_HTML = re.compile(r"\\([\\&])|\\?(<)")


class ExtendedRenderer(CommonMarkRenderer):
    def render(self, before: Path, piece: Piece) -> str:
        text = super().render(before, piece)
        # Without two spaces before it, Teams shows a line break as a space.
        breaks_a_line = (
            before and text.startswith("\n") and piece.join != "\n\n" and before[-1].kind not in ("code", "table")
        )
        return f"  {text}" if breaks_a_line else text

    def escape(self, text: str, line_start: bool) -> str:
        # An entity stays text even if the Markdown is read differently than we expect, which `\<` would not.
        entities = {"\\": "\\\\", "&": "&amp;", "<": "&lt;"}
        text = _ESCAPED_HTML.sub(lambda found: entities[found[1] or found[2]], super().escape(text, line_start))
        return text.replace("$", "&#36;").replace("\n", "  \n")


class OrdinaryRenderer(ExtendedRenderer):
    table_columns = 0
    heading_levels = 0
    rule = "———"


def _size(text: str, plain: str) -> tuple[int, ...]:
    return utf16_length(text), utf16_length(plain)


ORDINARY = Dialect(OrdinaryRenderer(), (PAGE_SIZE, PAGE_SIZE), _size, append_only=True)
EXTENDED = Dialect(ExtendedRenderer(), (PAGE_SIZE, PAGE_SIZE), _size, append_only=True)
