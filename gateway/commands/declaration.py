"""All that there is to say about a command, in one place."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from channels.markup.page import Segment
from config.schema.channels import ChannelSettings
from gateway.job import Command, Notice
from gateway.notices import Denial
from gateway.settings import TurnSettings

Answer = str | Segment | Denial | Notice | None
"""What the sender is told. A `Notice` is delivered as it is."""
Handler = Callable[[Any, Command, TurnSettings], Awaitable[Answer]]
"""A method of the command's group."""
WORD = r"\S+"


@dataclass(frozen=True, slots=True)
class ChatCommand:
    """A class attribute of its group. As a decorator, it takes the method that carries the command out."""

    name: str
    help: str = ""
    """Its line in `/help` and in the platforms' menus. A command without one is not listed."""
    argument: str = ""
    """The pattern of its optional argument. "!new ideas, please" fits none, and so is an ordinary message."""
    variants: tuple[str, ...] = ()
    """Further names that the same handler serves, and tells apart by `Command.name`."""
    aliases: tuple[str, ...] = ()
    """Further names that mean the same."""
    right: Literal["admitted", "chat_admin", "admin"] = "admitted"
    """`admin` takes an admin of the whole channel. For `chat_admin`, one of this chat will do too."""
    order: Literal["at_once", "control", "after_replies", "question"] = "at_once"
    """A `control` acts on a reply in progress, so no queue or limit holds it up. One that comes `after_replies` ends
    its sender's replies and waits for them. A `question` has no handler, because an agent answers it."""
    repeats: bool = False
    """Each answer is shown. Otherwise a newer answer replaces one that is still waiting."""
    is_offered: Callable[[ChannelSettings], bool] = lambda settings: True
    agent_type: str = ""
    """It is of use only with this type of agent. So `/help` lists it where one answers, and no menu does."""
    needs_accounts: bool = False
    """It is listed only if some MCP server takes people's own accounts."""
    handler: Handler | None = None

    def __call__(self, handler: Handler) -> "ChatCommand":
        return replace(self, handler=handler)

    @property
    def is_official(self) -> bool:
        """Admins and approvers may give it even where they may not ask."""
        return self.order == "control" or self.right != "admitted"
