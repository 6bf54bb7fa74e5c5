"""Tells a tool who is asking and where. The gateway sets it for each turn, so the model cannot forge it."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass

from channels.files import File


@dataclass(frozen=True, slots=True)
class ToolContext:
    channel: str
    """The channel's name in the configuration."""
    platform: str
    chat: str
    thread: str
    private: bool
    user_id: str
    user_name: str
    timezone: str
    """An IANA name, such as Europe/Berlin."""
    attach: Callable[[File], Awaitable[None]]
    """Adds a file to the reply. Raises `ToolError` if the reply cannot take it."""


current_context: ContextVar[ToolContext | None] = ContextVar("current_context", default=None)
"""None where an `Agent` is used as a library, outside any chat."""
