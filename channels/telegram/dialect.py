"""The HTML of the Bot API."""

import html
import re
from collections.abc import Iterator
from typing import ClassVar

from channels.markup.as_lines import LineRenderer
from channels.markup.dialect import Dialect, defuse, utf16_length
from channels.markup.pieces import (
    BOLD,
    CODE,
    ITALIC,
    STRIKE,
    Path,
    Span,
    Spans,
    link_of,
    merged,
)
from channels.markup.renderer import PUBLIC_LINK

_TAG = re.compile(r"<[^>]*>")
# An address such as https://example.com/@name is passed over: Telegram sees no mention in it.
_MENTION = re.compile(
    r"(?<![^\s(])https?://(?:[a-z0-9]+\.)+[a-z]{2,6}/[\w/.@-]*|(?<!\w)(?P<ping>@)(?:\w+|\Z)", re.ASCII
)


class TelegramRenderer(LineRenderer):
    linkable = PUBLIC_LINK
    quote = "&gt; "
    tags: ClassVar = {BOLD: ("<b>", "</b>"), ITALIC: ("<i>", "</i>"), STRIKE: ("<s>", "</s>")}

    def open(self, path: Path, depth: int) -> str:
        if (quote := _outer_quote(path)) < depth:
            return ""
        return "<blockquote expandable>" if path[quote].kind == "reasoning" else "<blockquote>"

    def close(self, path: Path, depth: int = 0) -> str:
        code = path[-1].kind == "code" if path else False
        end = ("</code></pre>" if path[-1].label else "</pre>") if code else ""
        return end + "</blockquote>" * (_outer_quote(path) >= depth)

    def margin(self, path: Path, depth: int, *, items: bool, blank: bool = False) -> str:
        # Quotes do not nest: the outermost is the blockquote, and the others are drawn.
        return super().margin(path, depth, items=items).replace(self.quote, "", 1)

    def code(self, text: str, language: str | None) -> str:
        start = "" if language is None else f'<pre><code class="language-{language}">' if language else "<pre>"
        return start + html.escape(text, quote=False)

    def restyle(self, spans: Spans) -> Spans:
        if not any(CODE in marks or "@" in text for text, marks in spans):
            return spans
        return merged(part for span in spans for part in self._parts(*span))

    def _parts(self, text: str, marks: tuple[str, ...]) -> Iterator[Span]:
        """Mentions go into code, and code takes no other mark."""
        if link_of(marks):
            yield Span(defuse(_MENTION, text), tuple(mark for mark in marks if mark != CODE))
        elif CODE in marks:
            yield Span(text, (CODE,))
        else:
            position = 0
            for found in _MENTION.finditer(text):
                if found["ping"]:
                    yield from (Span(text[position : found.start()], marks), Span(found[0], (CODE,)))
                    position = found.end()
            yield Span(text[position:], marks)


def _outer_quote(path: Path) -> int:
    return next((index for index, box in enumerate(path) if box.kind in ("quote", "reasoning")), -1)


def _size(text: str, plain: str) -> tuple[int, ...]:
    shown = utf16_length(_TAG.sub("", text)) - 4 * text.count("&amp;") - 3 * (text.count("&lt;") + text.count("&gt;"))
    entities = text.count("<") - text.count("</") - text.count("<code class")
    return shown, utf16_length(plain), entities, len(text.encode())


DIALECT = Dialect(TelegramRenderer(), (4096, 4096, 100, 32_768), _size, _MENTION, renderer_defuses=True)
