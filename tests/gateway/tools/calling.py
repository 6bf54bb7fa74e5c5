"""Calls tools through the gate, as an agent does."""

from contextlib import asynccontextmanager, contextmanager

from config.schema.tools import ToolSettings
from draftwire import Gate, ToolCall, ToolContext
from gateway.tools.context import current_context
from gateway.tools.toolbox import Toolbox


@asynccontextmanager
async def started(credentials=None, **settings):
    toolbox = Toolbox(ToolSettings(**settings), credentials)
    await toolbox.start()
    try:
        yield toolbox
    finally:
        await toolbox.close()


async def call(toolbox, name, on_update=lambda update: None, **arguments):
    [tool] = await toolbox.select([name])
    return await Gate({"*": "allow"}).run(ToolCall("1", name, arguments), tool, on_update)


async def names(toolbox, *patterns):
    return [tool.name for tool in await toolbox.select(patterns)]


@contextmanager
def in_chat(**fields):
    """Yields the list of the files that tools attach."""
    files = []

    async def attach(file):
        files.append(file)

    earlier = current_context.set(ToolContext(attach=attach, **fields))
    try:
        yield files
    finally:
        current_context.reset(earlier)
