"""Discord's Markdown."""

import re

from channels.markup.as_markdown import MarkdownRenderer, special_characters
from channels.markup.dialect import Dialect, defuse, utf16_length
from channels.markup.pieces import Spans
from channels.markup.renderer import PUBLIC_LINK, without_bare_links

_MENTION = re.compile(r"(?P<ping>@(?=everyone|here)|<(?=@))")
# Discord takes an address as it stands, so a backslash would become part of it.
_URL_TAIL = r"(?:(?<=http)|(?<=https))://[^\s<>`\[\]*\\|\0]*[^\s<>`\[\]*\\|\0_~.,:;!?'\"()]"


class DiscordRenderer(MarkdownRenderer):
    linkable = PUBLIC_LINK
    heading_levels = 3
    special = special_characters(r"-(?=#)", r"\|(?=\|)|(?<=\|)\||<(?=[#:]\S|/[^>\n]*:\d|[a-z]+:\S)", _URL_TAIL)
    inner_fence = re.compile(r"``(?=`)")

    def restyle(self, spans: Spans) -> Spans:
        # Discord does not accept an address as a label.
        return super().restyle(without_bare_links(spans))

    def escape(self, text: str, line_start: bool) -> str:
        return super().escape(defuse(_MENTION, text), line_start)


def _size(text: str, plain: str) -> tuple[int, ...]:
    return utf16_length(text), utf16_length(plain)


DIALECT = Dialect(DiscordRenderer(), (2000, 2000), _size, _MENTION, renderer_defuses=True)
