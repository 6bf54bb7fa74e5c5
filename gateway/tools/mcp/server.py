"""Keeps one MCP server connected, and offers its tools under names that every provider accepts."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from hashlib import sha256
from importlib import import_module
from typing import TYPE_CHECKING

import structlog
from tenacity import AsyncRetrying, retry_if_result, wait_exponential

from config.payloads import Json
from config.schema.tools import TOOL_NAME, McpServerSettings, tool_name
from gateway import faults
from gateway.tasks import in_thread, wait_at_most
from gateway.tools.errors import SessionRejected, SignInNeeded, ToolError
from gateway.tools.output import OnUpdate, ToolOutput
from gateway.tools.tool import Tool
from providers.messages import ToolSpec

if TYPE_CHECKING:
    from mcp.client.oauth import UserAuth

    from gateway.tools.mcp.connection import McpConnection

log = structlog.get_logger()

MAX_WAIT_S = 15
"""How long a reply waits for a server's first connection, and how long a call waits for it to come back."""
SIGN_IN_CHECK_S = 5
FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.25, 30
MAX_INSTRUCTION_CHARS = 8000


class McpServer:
    def __init__(
        self,
        name: str,
        settings: McpServerSettings,
        auth: Callable[[], "UserAuth | None"],
        on_change: Callable[[], None],
    ) -> None:
        """`auth` is called for each connection, once the SDK has been imported."""
        self.name = name
        self.settings = settings
        self.prefix = tool_name(f"{name}_")
        self.tools: list[Tool] = []
        """As last listed. They are kept while the server is away, so that the model learns why a call fails."""
        self.first_attempt_over = asyncio.Event()
        self._startup_over = asyncio.Event()
        """Set when the first attempt to connect has ended, or has taken so long that replies go on without it."""
        self.refusal: SignInNeeded | None = None
        """Set once the server has refused a person's own tokens. No further connection is tried."""
        self._auth = auth
        self._on_change = on_change
        self._needs_sign_in = False
        self.listed: tuple[list[ToolSpec], str] | None = None
        """Its tools and its instructions, as it gave them."""
        self._connection: McpConnection | None = None
        self._next_report = asyncio.Event()
        """Set, and then replaced, each time the server lists its tools or a connection fails."""
        self._end_pause = asyncio.Event()
        self._closing = False
        self._task = asyncio.create_task(self._keep_connected(), name=f"mcp {name}")
        self._task.add_done_callback(self._on_end)

    @property
    def health(self) -> faults.Record:
        """Its cause has the remedy. People's own connections to one server share it."""
        return faults.record_of("mcp", self.name)

    async def wait_for_tools(self) -> None:
        await self._startup_over.wait()
        if self._needs_sign_in and not self.refusal:
            # Someone may have signed in since the last attempt, and expects the tools in the very next reply.
            self._end_pause.set()
            await wait_at_most(self._next_report, SIGN_IN_CHECK_S)

    async def close(self) -> None:
        self._closing = True
        self._end_pause.set()
        if self._connection:
            self._connection.close()
        else:
            self._task.cancel()
        await asyncio.wait([self._task])

    async def _keep_connected(self) -> None:
        # Importing the SDK takes a second or more, in which other replies must keep streaming.
        await in_thread(import_module, "gateway.tools.mcp.connection")
        asyncio.get_running_loop().call_later(MAX_WAIT_S, self._startup_over.set)
        with_backoff = AsyncRetrying(
            retry=retry_if_result(bool), wait=wait_exponential(FIRST_PAUSE_S, LONGEST_PAUSE_S), sleep=self._pause
        )
        while not self._closing and not self.refusal:
            await with_backoff(self._serve_once)

    async def _serve_once(self) -> bool:
        """Runs one connection. Returns whether it ended so soon that the next should wait longer."""
        from gateway.tools.mcp.connection import McpConnection

        if self._closing:
            return False
        loop = asyncio.get_running_loop()
        began = loop.time()
        self._connection = connection = McpConnection(self.name, self.settings, self._auth())
        try:
            await connection.serve(self._on_listing)
        except Exception as error:
            cause = connection.explain(error)
            self._needs_sign_in = connection.needs_sign_in(error)
            self.refusal = connection.personal_refusal(error)
            log.warning("mcp server unavailable", server=self.name, cause=cause)
            # One person's ended sign-in says nothing about the server.
            if not self.refusal:
                faults.failed("mcp", self.name, cause)
            self._report()
        return not self._closing and not self.refusal and loop.time() - began < LONGEST_PAUSE_S

    async def _pause(self, seconds: float) -> None:
        await wait_at_most(self._end_pause, seconds)
        self._end_pause.clear()

    def _on_end(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            faults.failed("mcp", self.name, f"{type(error).__name__}: {error}")
            log.error("mcp server given up", server=self.name, exc_info=error)
        self._report()

    def _on_listing(self, specs: list[ToolSpec], instructions: str) -> None:
        if self.health.failing or (specs, instructions) != self.listed:
            log.info("mcp server ready", server=self.name, tools=len(specs))
            self.listed = specs, instructions
            if not self.settings.oauth.per_user:
                self.tools = tools_of(self.name, specs, instructions, self.call)
            self._on_change()
        self._needs_sign_in = False
        faults.worked("mcp", self.name)
        self._report()

    def _report(self) -> None:
        self.first_attempt_over.set()
        self._startup_over.set()
        self._next_report.set()
        self._next_report = asyncio.Event()

    async def call(self, tool: str, arguments: Json, on_update: OnUpdate) -> ToolOutput:
        connection = await self._open_connection()
        try:
            return await connection.call(tool, arguments, on_update)
        except SessionRejected:
            # The call did not run, so it is safe to send again, once the health check has replaced the connection.
            connection = await self._open_connection()
            return await connection.call(tool, arguments, on_update)

    async def _open_connection(self) -> "McpConnection":
        if not (self._connection and self._connection.takes_calls):
            self._end_pause.set()
        with suppress(TimeoutError):
            async with asyncio.timeout(MAX_WAIT_S):
                while not self._closing:
                    if self.refusal:
                        raise SignInNeeded(self.refusal.scopes)
                    if self._connection and self._connection.takes_calls:
                        return self._connection
                    await self._next_report.wait()
                    if self._needs_sign_in and not self.refusal:
                        raise ToolError(
                            f"The call did not run. The bot's owner needs to know this: {self.health.cause}"
                        )
        raise ToolError(f"The MCP server {self.name!r} is not available, so the call did not run.")


def tools_of(
    server: str,
    specs: list[ToolSpec],
    instructions: str,
    call: Callable[[str, Json, OnUpdate], Awaitable[ToolOutput]],
    *,
    personal: bool = False,
) -> list[Tool]:
    if instructions.strip():
        instructions = f"About the tools named {tool_name(f'{server}_')}*:\n{instructions[:MAX_INSTRUCTION_CHARS]}"
    names = tool_names(server, [spec.name for spec in specs])
    tool = partial(Tool, policy="ask", instructions=instructions, personal=personal)
    return [tool(names[spec.name], spec.description, spec.parameters, partial(call, spec.name)) for spec in specs]


def sign_in_tool_name(server: str) -> str:
    return tool_names(server, ["sign_in"])["sign_in"]


def tool_names(server: str, tools: list[str]) -> dict[str, str]:
    """Names each tool `<server>_<tool>`. A name that is too long, or that cleaning made ambiguous, ends in a digest."""
    cleaned = {tool: tool_name(f"{server}_{tool}") for tool in tools}
    taken = list(cleaned.values())
    names = {}
    for tool, name in cleaned.items():
        unchanged = name == tool_name(f"{server}_") + tool
        if TOOL_NAME.fullmatch(name) and (unchanged or taken.count(name) == 1):
            names[tool] = name
        else:
            names[tool] = f"{name[:55]}_{sha256(f'{server}_{tool}'.encode()).hexdigest()[:8]}"
    return names
