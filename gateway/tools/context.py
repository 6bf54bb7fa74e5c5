"""Tells a tool who is asking and where. The gateway sets it for each turn, so the model cannot forge it."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field, fields

from channels.files import File
from gateway.tools.errors import ToolError

CONTEXT_KEY = "draftwire/context"


async def _refuse_file(file: File) -> None:
    raise ToolError("There is no chat to send a file to.")


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolContext:
    """The defaults describe a call from outside any chat."""

    channel: str = ""
    """The channel's name in the configuration."""
    platform: str = ""
    chat: str = ""
    thread: str = ""
    server: str = ""
    """The server or team that holds the chat, on a platform that has those."""
    private: bool = False
    user_id: str = ""
    user_name: str = ""
    roles: tuple[str, ...] = ()
    """The names of the channel's `roles` that the asker holds."""
    message_id: str = ""
    message: str = field(default="", repr=False)
    """What the asker typed."""
    replied_to_id: str = ""
    """The author of the message that the asker replied to."""
    replied_to_name: str = ""
    timezone: str = "UTC"
    """An IANA name, such as Europe/Berlin."""
    attach: Callable[[File], Awaitable[None]] = field(default=_refuse_file, repr=False)
    """Adds a file to the reply. Raises `ToolError` if the reply cannot take it."""


current_context: ContextVar[ToolContext | None] = ContextVar("current_context", default=None)
"""None where an `Agent` is used as a library and was given no context."""


def who_is_asking(context: ToolContext) -> dict[str, object]:
    """As it is sent to MCP servers and remote agents, under `CONTEXT_KEY`."""
    # A server that is asked for the weather need not read the whole message.
    names = [field.name for field in fields(ToolContext) if field.name not in ("attach", "message")]
    return {name: getattr(context, name) for name in names} | {"roles": list(context.roles)}


def context_or_default() -> ToolContext:
    return current_context.get() or ToolContext()
