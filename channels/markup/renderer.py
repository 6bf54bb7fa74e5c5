"""Pieces to text. A page is what `render` gives for each of its pieces, then `close` for the last."""

import html
import re
from typing import ClassVar

from channels.markup.pieces import (
    CODE,
    STYLES,
    Path,
    Piece,
    Spans,
    shared_depth,
)

GAP = "\0"
"""Stands for markup while the text around it is escaped. It never occurs in cleaned text."""
ZERO_WIDTH = "\u200b"
PUBLIC_LINK = re.compile(r"https?://[\w-]+(?:\.[\w-]+)+(?::[1-9]\d{0,3})?(?:[/?#]|$)", re.I)
"""For platforms that refuse a link to a host without a dot, such as localhost."""


class Renderer:
    linkable = re.compile(r"https?://[^/?#]|mailto:.", re.I)
    has_tables = False
    tags: ClassVar[dict[str, tuple[str, str]]] = {}

    def render(self, before: Path, piece: Piece) -> str:
        """What leads from the end of a piece at `before` (empty at the top of a page) to the end of this one."""
        raise NotImplementedError

    def close(self, path: Path, depth: int = 0) -> str:
        """What ends the boxes of `path` from `depth` on."""
        raise NotImplementedError

    def inline(self, spans: Spans, *, line_start: bool = False) -> str:
        spans = self.restyle(spans)
        if len(spans) == 1 and not spans[0].marks:
            return self.escape(spans[0].text, line_start)
        texts, markup = [""], []
        marks: tuple[str, ...] = ()
        space, kept = "", 0  # White space stays outside the marks that begin or end beside it.
        for span in (*spans, None):
            text, wanted = span or ("", ())
            code = CODE in wanted
            core, wanted = (text, wanted[:-1]) if code else (text.strip(), wanted)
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
            if code:
                markup.append(self.code_span(core))
            texts += [""] if code else [texts.pop() + core]
            marks, kept, space = wanted, len(wanted), text[lead + len(core) :]
        escaped = self.escape(GAP.join(texts), line_start).split(GAP)
        return "".join(map(str.__add__, escaped, [*markup, ""]))

    def restyle(self, spans: Spans) -> Spans:
        return spans

    def tag(self, mark: str) -> tuple[str, str]:
        return self.tags[mark] if mark in STYLES else (f'<a href="{html.escape(mark)}">', "</a>")

    def escape(self, text: str, line_start: bool) -> str:
        return html.escape(text, quote=False)

    def code_span(self, text: str) -> str:
        return f"<code>{html.escape(text, quote=False)}</code>"
