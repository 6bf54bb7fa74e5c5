"""Keeping one MCP server connected, and offering its tools under names that every provider accepts."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from hashlib import sha256
from importlib import import_module
from typing import TYPE_CHECKING

import structlog

from config.schema.agents import TOOL_NAME, McpServerSettings, tool_name
from gateway.tasks import in_thread
from gateway.tools.tool import OnUpdate, Tool, ToolError
from providers.messages import Json, ToolSpec

if TYPE_CHECKING:
    from gateway.tools.mcp_connection import McpConnection

log = structlog.get_logger()

MAX_WAIT_S = 15
"""How long replies wait for a server's first connection, and a call for its return."""
FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.25, 30


class McpServer:
    def __init__(self, name: str, settings: McpServerSettings, on_change: Callable[[], None] = lambda: None) -> None:
        self.name, self.settings = name, settings
        self.prefix = tool_name(f"{name}_")
        self.tools: list[Tool] = []
        """As last listed. They stay while the server is away, so that a call gets to hear why."""
        self.failure = ""
        self.tried = asyncio.Event()
        """The first connection has been made, or has failed."""
        self._startup_over = asyncio.Event()
        """Set when the first attempt to connect has ended, or has taken so long that replies go on without it."""
        self._on_change = on_change
        self._specs: list[ToolSpec] = []
        self._connection: McpConnection | None = None
        self._outcome, self._closing = asyncio.Event(), asyncio.Event()
        self._task = asyncio.create_task(self._keep_connected(), name=f"mcp {name}")
        self._task.add_done_callback(self._on_end)

    async def wait_for_startup(self) -> None:
        await self._startup_over.wait()

    async def close(self) -> None:
        self._closing.set()
        if self._connection:
            self._connection.close()
        else:
            self._task.cancel()
        await asyncio.wait([self._task])

    async def _keep_connected(self) -> None:
        loop, pause = asyncio.get_running_loop(), FIRST_PAUSE_S
        # Importing the SDK takes a second or more, in which other replies must keep streaming.
        module = await in_thread(partial(import_module, "gateway.tools.mcp_connection"))
        loop.call_later(MAX_WAIT_S, self._startup_over.set)
        while not self._closing.is_set():
            began = loop.time()
            try:
                self._connection = connection = module.McpConnection(self.name, self.settings)
                await connection.serve(self._on_tools)
            except Exception as error:
                self.failure = self._explained(error)
                log.warning("mcp server unavailable", server=self.name, cause=self.failure)
                self._announce()
            pause = FIRST_PAUSE_S if loop.time() - began > LONGEST_PAUSE_S else pause
            with suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), pause)
            pause = min(pause * 2, LONGEST_PAUSE_S)

    def _on_end(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            self.failure = self._explained(error)
            log.error("mcp server given up", server=self.name, exc_info=error)
        self._announce()

    def _on_tools(self, specs: list[ToolSpec]) -> None:
        if self.failure or specs != self._specs:
            log.info("mcp server ready", server=self.name, tools=len(specs))
            self._specs, self.failure = specs, ""
            names = tool_names(self.name, [spec.name for spec in specs])
            self.tools = [
                Tool(names[spec.name], spec.description, spec.parameters, partial(self._call, spec.name), "ask")
                for spec in specs
            ]
            self._on_change()
        self._announce()

    def _announce(self) -> None:
        self.tried.set()
        self._startup_over.set()
        self._outcome.set()
        self._outcome = asyncio.Event()

    async def _call(self, tool: str, arguments: Json, on_update: OnUpdate) -> str:
        with suppress(TimeoutError):
            async with asyncio.timeout(MAX_WAIT_S):
                while not self._open_connection and not self._closing.is_set():
                    await self._outcome.wait()
        if not self._open_connection:
            raise ToolError(f"The MCP server {self.name!r} is not available, so the call did not run.")
        return await self._open_connection.call(tool, arguments, on_update)

    @property
    def _open_connection(self) -> "McpConnection | None":
        return self._connection if self._connection and self._connection.is_open else None

    def _explained(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        cause = "it did not answer in time" if isinstance(error, TimeoutError) else str(error) or type(error).__name__
        if self._connection and self._connection.http_status >= 300:
            cause += f" (HTTP {self._connection.http_status})"
        # Hosted servers often carry their key in the URL.
        return cause.replace(self.settings.url, "its URL") if self.settings.url else cause


def tool_names(server: str, tools: list[str]) -> dict[str, str]:
    """`<server>_<tool>`. A name that is too long, or that cleaning makes ambiguous, ends in a digest."""
    cleaned = {tool: tool_name(f"{server}_{tool}") for tool in tools}
    taken = list(cleaned.values())
    return {
        tool: name
        if TOOL_NAME.fullmatch(name) and (name == tool_name(f"{server}_") + tool or taken.count(name) == 1)
        else f"{name[:55]}_{sha256(f'{server}_{tool}'.encode()).hexdigest()[:8]}"
        for tool, name in cleaned.items()
    }
