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
    Spans,
    TextSpan,
    link_of,
    merged,
)
from channels.markup.renderer import PUBLIC_LINK, without_bare_links

_TAG = re.compile(r"<[^>]*>")
# An address such as https://example.com/@name is passed over: Telegram sees no mention in it.
_MENTION = re.compile(
    r"(?<![^\s(])https?://(?:[a-z0-9]+\.)+[a-z]{2,6}/[\w/.@-]*|(?<!\w)(?P<ping>@)(?:\w+|\Z)", re.ASCII
)
# Telegram links any dotted name that ends in a top-level domain. These are more often a file's or an attribute's.
_ENDINGS = (
    "ac|am|bz|cab|cc|cl|cr|gd|java|la|md|mk|ml|mm|mo|mov|pl|pm|properties|ps|pub|py|rs|sc|sh|so|st|sv|tf|zip"
    "|build|call|click|data|date|dot|email|final|fit|group|host|id|map|name|new|next|now|open|post|prod|read|run|save"
    "|search|select|show|stream|style|target|total"
)
_EXTENSION = re.compile(rf"\.(?:{_ENDINGS})\b(?!\.\w|/)", re.I | re.ASCII)
_FILE_NAME = re.compile(
    # Real addresses are passed over.
    r"(?:https?://|www\.)\S+|(?<![\w.-])[\w.-]+\.(?:com|org|net|io|dev)/\S*|(?<![\w.+-])[\w.+-]++@[\w.-]+"
    rf"|(?P<name>(?:(?<![\w./~-])[\w./~-]+?|[^\0-\x7f\s]{{1,20}}){_EXTENSION.pattern})",
    re.I | re.ASCII,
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
        spans = without_bare_links(spans)
        if not any(CODE in marks or _needs_code(text) for text, marks in spans):
            return spans
        return merged(part for span in spans for part in self._parts(*span))

    def _parts(self, text: str, marks: tuple[str, ...]) -> Iterator[TextSpan]:
        """Mentions and file names go into code, where Telegram leaves them alone. Code takes no other mark."""
        if link_of(marks):
            yield TextSpan(defuse(_MENTION, text), tuple(mark for mark in marks if mark != CODE))
        elif CODE in marks:
            yield TextSpan(text, (CODE,))
        elif not _needs_code(text):
            yield TextSpan(text, marks)
        else:
            position = 0
            mentions = [found.span() for found in _MENTION.finditer(text) if found["ping"]]
            names = [found.span() for found in _FILE_NAME.finditer(text) if found["name"]]
            for start, end in sorted(mentions + names):
                yield TextSpan(text[position:start], marks)
                yield TextSpan(text[max(start, position) : end], (CODE,))
                position = max(position, end)
            yield TextSpan(text[position:], marks)


def _needs_code(text: str) -> bool:
    return "@" in text or ("." in text and bool(_EXTENSION.search(text)))


def _outer_quote(path: Path) -> int:
    return next((index for index, box in enumerate(path) if box.kind in ("quote", "reasoning")), -1)


def _size(text: str, plain: str) -> tuple[int, ...]:
    shown = utf16_length(_TAG.sub("", text)) - 4 * text.count("&amp;") - 3 * (text.count("&lt;") + text.count("&gt;"))
    entities = text.count("<") - text.count("</") - text.count("<code class")
    return shown, utf16_length(plain), entities, len(text.encode())


DIALECT = Dialect(TelegramRenderer(), (4096, 4096, 100, 32_768), _size, _MENTION, renderer_defuses=True)
