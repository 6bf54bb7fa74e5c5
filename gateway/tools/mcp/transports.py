"""Opens the streams to an MCP server: a subprocess, streamable HTTP, or the older HTTP with SSE."""

import errno
import os
import shutil
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TextIO, cast

import httpx2
import structlog
from mcp import StdioServerParameters, stdio_client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from config.schema.tools import McpServerSettings
from gateway.tools.environment import with_network_variables
from gateway.tools.files import MAX_FILE_BYTES
from gateway.tools.share import COPIES, CallShare
from gateway.tools.supervisor import supervised

log = structlog.get_logger()

Streams = tuple[Any, Any]

MAX_EVENT_BYTES = 2 * MAX_FILE_BYTES
"""A result is one event, and holds its files in base64."""
LARGE_BODY_BYTES = 1_000_000


class CountedBody(httpx2.AsyncByteStream):
    """The body of a response. Once it proves large, the rest is read only when the call has its share of the memory."""

    def __init__(self, response: httpx2.Response, share: CallShare) -> None:
        self._stream = cast(httpx2.AsyncByteStream, response.stream)
        self._share = share
        self._size = int(response.headers.get("Content-Length", MAX_EVENT_BYTES))

    async def __aiter__(self) -> AsyncIterator[bytes]:
        received = 0
        async for chunk in self._stream:
            received += len(chunk)
            if received > LARGE_BODY_BYTES:
                await self._share.take(COPIES * self._size)
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


@asynccontextmanager
async def over_stdio(name: str, settings: McpServerSettings) -> AsyncIterator[Streams]:
    env = with_network_variables(settings.env)
    command = settings.command or ""
    # The supervisor could only exit, which would not say why.
    if not shutil.which(Path(settings.cwd or "", command) if "/" in command else command, path=env.get("PATH")):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), command)
    program, *arguments = supervised(command, settings.args)
    server = StdioServerParameters(command=program, args=arguments, env=env, cwd=settings.cwd)
    with _logged_pipe(name) as errors:
        async with stdio_client(server, errlog=errors) as streams:
            yield streams


def http_client(settings: McpServerSettings, auth: httpx2.Auth | None) -> httpx2.AsyncClient:
    headers = {key: value.get_secret_value() for key, value in settings.headers.items()}
    # No read timeout: the gate limits a call, and a stream of notifications may be silent for days.
    return httpx2.AsyncClient(headers=headers, auth=auth, timeout=httpx2.Timeout(30, read=None))


@asynccontextmanager
async def over_http(url: str, client: httpx2.AsyncClient) -> AsyncIterator[Streams]:
    transport = streamable_http_client(
        url, http_client=client, max_sse_event_size=MAX_EVENT_BYTES, keep_open_on_network_error=True
    )
    async with client, transport as streams:
        yield streams


@asynccontextmanager
async def over_sse(url: str, client: httpx2.AsyncClient) -> AsyncIterator[Streams]:
    def factory(*defaults: object, **more_defaults: object) -> httpx2.AsyncClient:
        return client

    async with sse_client(url, httpx_client_factory=factory, max_sse_event_size=MAX_EVENT_BYTES) as streams:
        yield streams


def _logged_pipe(server: str) -> TextIO:
    read_end, write_end = os.pipe()

    def relay() -> None:
        with os.fdopen(read_end, encoding="utf-8", errors="replace") as pipe:
            while line := pipe.readline(2**16):
                log.info("mcp server stderr", server=server, line=line.rstrip())

    threading.Thread(target=relay, daemon=True).start()
    return os.fdopen(write_end, "w")
