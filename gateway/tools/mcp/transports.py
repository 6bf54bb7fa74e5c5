"""Opens the streams to an MCP server: a subprocess, streamable HTTP, or the older HTTP with SSE."""

import errno
import os
import shutil
import ssl
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TextIO

import anyio
import httpx2
import structlog
from anyio.abc import ObjectReceiveStream, ObjectSendStream, Process
from mcp import types
from mcp.client.sse import sse_client
from mcp.client.stdio import get_default_environment
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from config.payloads import parse
from config.schema.tools import McpServerSettings
from gateway.tools.environment import with_network_variables
from gateway.tools.mcp.framing import lines_in
from gateway.tools.mcp.spool import Spool
from gateway.tools.supervisor import GRACE_S, supervised

log = structlog.get_logger()

Streams = tuple[Any, Any]
_BROKEN = (anyio.ClosedResourceError, anyio.BrokenResourceError, OSError)


@asynccontextmanager
async def over_stdio(name: str, settings: McpServerSettings, spool: Spool) -> AsyncIterator[Streams]:
    """The SDK's own transport would read a line of any length."""
    env = get_default_environment() | with_network_variables(settings.env)
    command = settings.command or ""
    # The supervisor could only exit, which would not say why.
    if not shutil.which(Path(settings.cwd or "", command) if "/" in command else command, path=env.get("PATH")):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), command)
    with _logged_pipe(name) as errors:
        process = await anyio.open_process(
            supervised(command, settings.args), env=env, cwd=settings.cwd, stderr=errors, start_new_session=True
        )
    received, incoming = anyio.create_memory_object_stream[SessionMessage]()
    outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()
    with received, incoming, outgoing, to_send:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_read_messages, name, process, spool, received)
            tasks.start_soon(_write_messages, process, to_send, received)
            try:
                yield incoming, outgoing
            finally:
                tasks.cancel_scope.cancel()
                with anyio.move_on_after(2 * GRACE_S, shield=True):
                    await _end(process)


async def _read_messages(name: str, process: Process, spool: Spool, received: ObjectSendStream[SessionMessage]) -> None:
    assert process.stdout
    with suppress(*_BROKEN):
        async with received:
            async for line in spool.shortened(lines_in(process.stdout)):
                try:
                    message = types.jsonrpc_message_adapter.validate_python(parse(line), by_name=False)
                except ValueError:
                    log.warning("mcp server wrote a line that is no message", server=name)
                else:
                    await received.send(SessionMessage(message))


async def _write_messages(
    process: Process, to_send: ObjectReceiveStream[SessionMessage], received: ObjectSendStream[SessionMessage]
) -> None:
    assert process.stdin
    try:
        async for each in to_send:
            await process.stdin.send(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
    except _BROKEN:
        # The calls that are under way would otherwise wait for answers that cannot come.
        await received.aclose()


async def _end(process: Process) -> None:
    """The end of its input tells the server to stop. The supervisor waits a moment, and ends what is left."""
    assert process.stdin and process.stdout
    with suppress(ProcessLookupError):
        process.terminate()
    with suppress(*_BROKEN):
        await process.stdin.aclose()
    await process.wait()
    await process.aclose()


def http_client(settings: McpServerSettings, auth: httpx2.Auth | None) -> httpx2.AsyncClient:
    headers = {key: value.get_secret_value() for key, value in settings.headers.items()}
    # No read timeout: the gate limits a call, and a stream of notifications may be silent for days.
    return httpx2.AsyncClient(headers=headers, auth=auth, timeout=httpx2.Timeout(30, read=None), verify=_tls_context())


@cache
def _tls_context() -> ssl.SSLContext:
    """Shared by all clients, because reading the system's certificates holds up the event loop each time."""
    return httpx2.create_ssl_context()


@asynccontextmanager
async def over_http(url: str, client: httpx2.AsyncClient) -> AsyncIterator[Streams]:
    transport = streamable_http_client(url, http_client=client, keep_open_on_network_error=True)
    async with client, transport as streams:
        yield streams


@asynccontextmanager
async def over_sse(url: str, client: httpx2.AsyncClient) -> AsyncIterator[Streams]:
    def factory(*defaults: object, **more_defaults: object) -> httpx2.AsyncClient:
        return client

    async with sse_client(url, httpx_client_factory=factory) as streams:
        yield streams


def _logged_pipe(server: str) -> TextIO:
    read_end, write_end = os.pipe()

    def relay() -> None:
        with os.fdopen(read_end, encoding="utf-8", errors="replace") as pipe:
            while line := pipe.readline(2**16):
                log.info("mcp server stderr", server=server, line=line.rstrip())

    threading.Thread(target=relay, daemon=True).start()
    return os.fdopen(write_end, "w")
