"""One connection to an MCP server. Only this module imports the SDK."""

import asyncio
import json
import os
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, TextIO

import anyio
import httpx2
import structlog
from anyio.abc import ObjectReceiveStream
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client

from config.schema.agents import McpServerSettings
from gateway.tools.tool import OnUpdate, ToolError
from providers.messages import Json, ToolSpec

log = structlog.get_logger()

CONNECT_TIMEOUT_S = 60
"""Long, because `npx` and `uvx` download a server before its first start."""
LIST_TIMEOUT_S = 30
CHECK_INTERVAL_S = 60


class McpConnection:
    def __init__(self, name: str, settings: McpServerSettings) -> None:
        self._name, self._settings = name, settings
        self._client = Client(
            self._transport(), message_handler=self._on_message, cache=None, validate_tool_results=False
        )
        self._scope = anyio.CancelScope()
        self._check_now = asyncio.Event()
        self._calls = 0
        self.is_open = False
        self.http_status = 0
        """Of the latest request, since the SDK's errors do not tell a 401 from a 500."""

    async def serve(self, on_tools: Callable[[list[ToolSpec]], None]) -> None:
        """Connects and keeps reporting the server's tools. Returns after `close`, and raises on any other end."""
        # An anyio scope, since a native cancellation could cut short the SDK's killing of the process.
        with self._scope, anyio.fail_after(CONNECT_TIMEOUT_S) as connecting:
            async with self._client:
                connecting.deadline = float("inf")
                self.is_open = True
                try:
                    while True:
                        on_tools(await self._list_tools())
                        await self._until_check_is_due()
                finally:
                    self.is_open = False

    def close(self) -> None:
        self._scope.cancel()

    async def call(self, tool: str, arguments: Json, on_update: OnUpdate) -> str:
        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            on_update(message or (f"{progress:g}/{total:g}" if total else f"{progress:g}"))

        self._calls += 1
        try:
            result = await self._client.call_tool(tool, arguments, progress_callback=on_progress)
        except MCPError as error:
            self._check_now.set()
            raise ToolError(f"The MCP call failed: {error}. It may or may not have taken effect.") from None
        finally:
            self._calls -= 1
        text = "\n\n".join(map(_text_of, result.content))
        if not text and result.structured_content is not None:
            text = json.dumps(result.structured_content, ensure_ascii=False)
        if result.is_error:
            raise ToolError(text)
        return text

    async def _list_tools(self) -> list[ToolSpec]:
        tools: list[ToolSpec] = []
        cursor = None
        with anyio.fail_after(LIST_TIMEOUT_S):
            while True:
                page = await self._client.list_tools(cursor=cursor)
                for tool in page.tools:
                    # OpenAI refuses an object schema that has no `properties`.
                    tools.append(ToolSpec(tool.name, tool.description or "", {"properties": {}} | tool.input_schema))
                if not (cursor := page.next_cursor):
                    return tools

    async def _until_check_is_due(self) -> None:
        """Listing the tools doubles as the health check. A server that is busy with a call is not hung."""
        while True:
            with anyio.move_on_after(CHECK_INTERVAL_S):
                await self._check_now.wait()
            if self._check_now.is_set() or not self._calls:
                self._check_now.clear()
                return

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._check_now.set()

    async def _on_response(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self.http_status = response.status_code

    def _on_hang_up(self) -> None:
        self.is_open = False
        self._check_now.set()

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[tuple[Any, Any]]:
        settings = self._settings
        async with AsyncExitStack() as stack:
            if settings.command:
                env = {key: value.get_secret_value() for key, value in settings.env.items()}
                server = StdioServerParameters(
                    command=settings.command, args=list(settings.args), env=env, cwd=settings.cwd
                )
                transport = stdio_client(server, errlog=stack.enter_context(_logged_pipe(self._name)))
            else:
                headers = {key: value.get_secret_value() for key, value in settings.headers.items()}
                # No read timeout: the gate limits a call, and a stream of notifications may be silent for days.
                http = httpx2.AsyncClient(headers=headers, timeout=httpx2.Timeout(30, read=None))
                http.event_hooks["response"].append(self._on_response)
                await stack.enter_async_context(http)
                transport = streamable_http_client(
                    settings.url or "", http_client=http, keep_open_on_network_error=True
                )
            incoming, outgoing = await stack.enter_async_context(transport)
            yield _Watched(incoming, self._on_hang_up), outgoing


class _Watched(ObjectReceiveStream[Any]):
    """The SDK tells nobody that an idle server has gone, but it does close this stream."""

    def __init__(self, stream: Any, on_close: Callable[[], None]) -> None:
        self._stream, self._on_close = stream, on_close

    async def receive(self) -> Any:
        return await self._stream.receive()

    async def aclose(self) -> None:
        self._on_close()
        await self._stream.aclose()


def _logged_pipe(server: str) -> TextIO:
    read_end, write_end = os.pipe()

    def relay() -> None:
        with os.fdopen(read_end, encoding="utf-8", errors="replace") as pipe:
            while line := pipe.readline(2**16):
                log.info("mcp server stderr", server=server, line=line.rstrip())

    threading.Thread(target=relay, daemon=True).start()
    return os.fdopen(write_end, "w")


def _text_of(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"{block.name}: {block.uri}"
    if isinstance(block, types.EmbeddedResource) and isinstance(block.resource, types.TextResourceContents):
        return block.resource.text
    return f"[{block.type} content left out]"
