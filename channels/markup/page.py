"""What goes into paging and what comes out."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Dialect = Literal["telegram", "discord", "slack", "matrix", "web"]


class Segment(NamedTuple):
    """One part of a reply. Markup left open in one never reaches into the next."""

    kind: Literal["answer", "reasoning", "note", "code"]
    """`answer` and `reasoning` are Markdown; `note` (a status or a notice) and `code` are literal text."""
    text: str
    growing: bool = False
    """More may be added to its end."""


@dataclass(frozen=True, slots=True)
class Page:
    """One message as the chat should show it."""

    text: str
    """The payload in the platform's dialect."""
    plain: str
    """The same content without markup: the fallback, and Matrix's `body`."""
    sealed: bool = True
    """It will not change as the reply grows."""
    settled: int = 0
    """On an unsealed page, the length of the prefix of `text` that will not change: for append-only streams."""
