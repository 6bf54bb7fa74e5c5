"""The built-in tool `send_file`."""

from typing import Annotated

from pydantic import Field

from channels.files import File
from gateway.tools.context import ToolContext
from gateway.tools.files import checked


async def send_file(
    name: Annotated[str, Field(description="The file's name with its extension, such as report.csv.")],
    content: Annotated[str, Field(description="The whole text of the file. It is not a path or a URL.")],
    context: ToolContext,
) -> str:
    """Attach a text file that you write, such as code, CSV or Markdown, to your reply."""
    file = checked(File(name, content))
    await context.attach(file)
    return f"The file {file.name} is attached to your reply."
