"""What the built-in tools are told about their chat, and the tool that sends a file there."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from channels.files import File
from gateway.job import Question
from gateway.settings import TurnSettings
from gateway.store.bot_store import BotStore
from gateway.tools.context import ToolContext
from gateway.tools.files import checked


@dataclass(frozen=True, slots=True, kw_only=True)
class ChatContext(ToolContext):
    job: Question
    settings: TurnSettings
    store: BotStore
    note: Callable[[str], None]
    """Adds a line in the gateway's own words to the reply."""
    is_from_visitor: Callable[[], Awaitable[bool]]
    """Whether the asker wrote in a chat without having joined it, as some platforms allow."""


async def send_file(
    name: Annotated[str, Field(description="The file's name with its extension, such as report.csv.")],
    content: Annotated[str, Field(description="The whole text of the file. It is not a path or a URL.")],
    context: ToolContext,
) -> str:
    """Attach a text file that you write, such as code, CSV or Markdown, to your reply."""
    file = checked(File(name, content))
    await context.attach(file)
    return f"The file {file.name} is attached to your reply."
