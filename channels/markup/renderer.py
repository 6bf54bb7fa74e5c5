"""Pieces to text. A page is what `render` gives for each of its pieces, then `close` for the last."""

import html
import re
from typing import ClassVar

from channels.markup.pieces import (
    CODE,
    MATH,
    STYLES,
    Path,
    Piece,
    Spans,
    TextSpan,
    merged,
    shared_depth,
    without_maths,
)

GAP = "\0"
"""Stands for markup while the text around it is escaped. It never occurs in cleaned text."""
ZERO_WIDTH = "\u200b"
PUBLIC_LINK = re.compile(r"https?://[\w-]+(?:\.[\w-]+)+(?::[1-9]\d{0,3})?(?:[/?#]|$)", re.I)
"""For platforms that refuse a link to a host without a dot, such as localhost."""


def without_bare_links(spans: Spans) -> Spans:
    """For a platform that finds addresses in text by itself."""
    if not any(text in marks for text, marks in spans):
        return spans
    return merged(
        TextSpan(text, tuple(mark for mark in marks if mark in STYLES or mark != text)) for text, marks in spans
    )


class Renderer:
    linkable = re.compile(r"https?://[^/?#]|mailto:.", re.I)
    table_columns = 0
    """The most that a table of the platform's own may have."""
    has_maths = False
    tags: ClassVar[dict[str, tuple[str, str]]] = {}

    def render(self, before: Path, piece: Piece) -> str:
        """What leads from the end of a piece at `before` (empty at the top of a page) to the end of this one."""
        raise NotImplementedError

    def close(self, path: Path, depth: int = 0) -> str:
        """What ends the boxes of `path` from `depth` on."""
        raise NotImplementedError

    def is_needed_for(self, piece: Piece) -> bool:
        """Asked of a dialect's `rich_renderer`: whether it shows this piece better than the ordinary one."""
        return False

    def inline(self, spans: Spans, *, line_start: bool = False) -> str:
        spans = self.restyle(spans if self.has_maths else without_maths(spans))
        if len(spans) == 1 and not spans[0].marks:
            return self.escape(spans[0].text, line_start)
        # Texts and markup alternate. The texts are escaped together, since an escape may depend on its neighbours.
        texts, markup = [""], []
        marks: tuple[str, ...] = ()
        space, kept = "", 0  # White space stays outside the marks that begin or end beside it.
        for span in (*spans, None):
            text, wanted = span or ("", ())
            verbatim = wanted[-1] if wanted and wanted[-1] in (CODE, MATH) else None
            core, wanted = (text, wanted[:-1]) if verbatim else (text.strip(), wanted)
            kept = shared_depth(marks[:kept], wanted)
            if span and not core:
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
            if verbatim:
                markup.append(self.code_span(core) if verbatim == CODE else self.formula(core, display=False))
                texts.append("")
            else:
                texts[-1] += core
            marks, kept, space = wanted, len(wanted), text[lead + len(core) :]
        escaped = self.escape(GAP.join(texts), line_start).split(GAP)
        return "".join(map(str.__add__, escaped, [*markup, ""]))

    def formula(self, tex: str, *, display: bool) -> str:
        """Only a renderer that `has_maths` is asked."""
        raise NotImplementedError

    def restyle(self, spans: Spans) -> Spans:
        """A chance to change marks that the platform would get wrong."""
        return spans

    def tag(self, mark: str) -> tuple[str, str]:
        return self.tags[mark] if mark in STYLES else (f'<a href="{html.escape(mark)}">', "</a>")

    def escape(self, text: str, line_start: bool) -> str:
        return html.escape(text, quote=False)

    def code_span(self, text: str) -> str:
        return f"<code>{html.escape(text, quote=False)}</code>"
