"""All that there is to say about a command, in one place."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any, Literal

from channels.markup.page import Segment
from config.schema.agents import AgentSettings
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
    tools: tuple[str, ...] = ()
    """It shows what these tools have stored. So `/help` lists it only for an agent that has one of them."""
    needs_accounts: bool = False
    """It is listed only if some MCP server takes people's own accounts."""
    handler: Handler | None = None

    def __call__(self, handler: Handler) -> "ChatCommand":
        return replace(self, handler=handler)

    def suits(self, agent: AgentSettings | None) -> bool:
        """None stands for a platform's menu, which is the same for all agents."""
        if agent is None:
            return not self.agent_type
        has_tools = not self.tools or any(fnmatchcase(tool, each) for tool in self.tools for each in agent.tools)
        return has_tools and self.agent_type in ("", agent.type)

    @property
    def is_official(self) -> bool:
        """Admins and approvers may give it even where they may not ask."""
        return self.order == "control" or self.right != "admitted"
