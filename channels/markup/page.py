"""What goes into paging and what comes out.

Two words describe what will not change as a reply grows. Text is *settled* when more text is not expected to change
it, although more may follow it. A page is *sealed* when all its text is settled and nothing more will be added to it.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple


class Segment(NamedTuple):
    """One part of a reply. Markup left open in one never reaches into the next."""

    kind: Literal["answer", "reasoning", "note", "code"]
    """`answer` and `reasoning` are Markdown; `note` (a status or a notice) and `code` are literal text."""
    text: str
    growing: bool = False
    """More may be added to its end."""
    card: str = ""
    """The id of the card that it belongs to, if any. A card has messages of its own, and is never shortened."""


@dataclass(frozen=True, slots=True)
class Page:
    """One message as the chat should show it."""

    text: str
    """The payload in the platform's dialect."""
    plain: str
    """The same content without markup: the fallback, and the text beside the HTML where a platform wants both."""
    sealed: bool = True
    settled: int = 0
    """On an unsealed page, the length of the settled prefix of `text`: for append-only streams."""
    rich: str = ""
    """The same content from the dialect's `rich_renderer`, if the page has something that needs it."""
    card: str = ""
    """The id of the card that it shows a part of, if any."""
