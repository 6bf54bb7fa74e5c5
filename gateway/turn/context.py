"""Who asked and where. Readers, backends and tools get it, and the model cannot change it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from gateway.job import Question
from gateway.tools.context import ToolContext
from gateway.tools.gate import Approval
from gateway.turn.bot import Bot
from providers.messages import ToolCall


@dataclass(frozen=True, slots=True, kw_only=True)
class TurnContext(ToolContext):
    """A user's tool is promised only the fields of `ToolContext`. The gateway's own code may use these too."""

    bot: Bot
    job: Question
    approve: Callable[[ToolCall], Awaitable[Approval]]
    note: Callable[[str], None]
    """Adds a line in the gateway's own words to the reply."""
