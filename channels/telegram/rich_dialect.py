"""The HTML of Telegram's rich messages, which have real tables and formulas.

It is written from the parsed reply. Telegram's own Markdown would make a formula of two prices and a button of a tag.
"""

import html
from dataclasses import replace
from typing import ClassVar

from channels.markup.as_html import HtmlRenderer
from channels.markup.pieces import BOLD, ITALIC, MATH, STRIKE, Box, Path, Piece, without_maths
from channels.markup.renderer import PUBLIC_LINK
from channels.telegram.dialect import DIALECT


class RichRenderer(HtmlRenderer):
    linkable = PUBLIC_LINK
    table_columns = 20
    has_maths = True
    header_group = ("", "")
    tags: ClassVar = {BOLD: ("<b>", "</b>"), ITALIC: ("<i>", "</i>"), STRIKE: ("<s>", "</s>")}

    def is_needed_for(self, piece: Piece) -> bool:
        has_formula = any(MATH in span.marks for span in piece.spans)
        return bool(piece.cells) or (has_formula and not _is_folded(piece))

    def render(self, before: Path, piece: Piece) -> str:
        if _is_folded(piece):  # A formula inside `<details>` has crashed Telegram Desktop.
            piece = piece._replace(spans=without_maths(piece.spans), cells=tuple(map(without_maths, piece.cells)))
        return super().render(before, piece)

    def formula(self, tex: str, *, display: bool) -> str:
        tag = "tg-math-block" if display else "tg-math"
        return f"<{tag}>{html.escape(tex, quote=False)}</{tag}>"

    def element(self, box: Box) -> tuple[str, str]:
        if box.kind == "code" and not box.label:
            return "<pre>", "</pre>"
        return ("<table bordered>", "</table>") if box.kind == "table" else super().element(box)


def _is_folded(piece: Piece) -> bool:
    return any(box.kind in ("details", "reasoning") for box in piece.path)


# Pages keep to the limits of an ordinary message, since those without a table or a formula are sent as one.
RICH_DIALECT = replace(DIALECT, rich_renderer=RichRenderer(aligned=True))
