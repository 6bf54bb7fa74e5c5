"""Who asked and where. Readers, backends and tools get it, and the model cannot change it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from config.schema.channels import ChannelSettings
from gateway.store.bot_store import BotStore
from gateway.tools.built_in.chat import ChatContext
from gateway.tools.gate import Approval
from gateway.turn.bot import Bot
from providers.messages import ToolCall


@dataclass(frozen=True, slots=True, kw_only=True)
class TurnContext(ChatContext):
    """A user's tool is promised only the fields of `ToolContext`. The gateway's own code may use these too."""

    bot: Bot
    approve: Callable[[ToolCall], Awaitable[Approval]]
    confirm: Callable[[ToolCall, bool], Awaitable[Approval]]

    @property
    def store(self) -> BotStore:
        return self.bot.store

    @property
    def settings(self) -> ChannelSettings:
        return self.bot.settings
