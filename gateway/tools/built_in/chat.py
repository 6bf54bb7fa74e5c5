"""What the built-in tools that keep something for a chat need of a turn."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from gateway.job import Question
from gateway.settings import TurnSettings
from gateway.store.bot_store import BotStore
from gateway.tools.context import ToolContext


@dataclass(frozen=True, slots=True, kw_only=True)
class ChatContext(ToolContext):
    job: Question
    settings: TurnSettings
    store: BotStore
    note: Callable[[str], None]
    """Adds a line in the gateway's own words to the reply."""
    is_from_visitor: Callable[[], Awaitable[bool]]
    """Whether the asker wrote in a chat without having joined it, as some platforms allow."""
