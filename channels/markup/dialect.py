"""What paging must know of a platform: its markup, what would ping, and how it counts."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from channels.markup.pieces import Path, Piece
from channels.markup.renderer import ZERO_WIDTH, Renderer


@dataclass(frozen=True)
class Dialect:
    renderer: Renderer
    limits: tuple[int, ...]
    size: Callable[[str, str], tuple[int, ...]]
    """Of a stretch of text and its plain form, for each limit. A page's size is the sum over its stretches."""
    pings: re.Pattern[str] | None = None
    """Defused in the plain form, and in the text as well unless the renderer has a better way."""
    renderer_defuses: bool = False
    append_only: bool = False
    """Text once shown should not move to the next page."""
    element_limits: tuple[int, ...] = ()
    """For a platform that also limits the elements of a message. Being near one of these does not make a page full."""
    count_elements: Callable[[Path, Piece], tuple[int, ...]] = lambda before, piece: ()
    """What a piece adds to each of `element_limits`, given the path of the piece before it on the page."""
    rich_renderer: Renderer | None = None
    """For a platform with a second kind of message, which is used only for the pages that need what it can show."""


def defuse(pings: re.Pattern[str] | None, text: str) -> str:
    """Put an invisible character after the sign that starts each mention."""
    if pings is None or ("@" not in text and "<" not in text):
        return text
    return pings.sub(lambda found: found[0][0] + ZERO_WIDTH + found[0][1:] if found["ping"] else found[0], text)


def utf16_length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "replace")) // 2
