"""Reads and writes an agent's pipes, within bounds. The SDK's own reader takes a line of any length."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Callable

import structlog

from config.payloads import Json, parse
from config.redaction import redact
from gateway.backends.outside.acp.session import PromptQueue
from gateway.byte_budget import LARGEST_RESULT_BYTES, MB
from gateway.footprint import Footprint
from gateway.growing_share import GrowingShare

LONG_LINE_BYTES = MB
"""A longer line may hold a file, so reading pauses until the turn has stored that."""
MAX_LOGGED_CHARS = 2000
LOGGED_LINES_PER_MINUTE = 300
log = structlog.get_logger()


class Pipes:
    """The transport of the SDK's connection. Updates bypass the SDK, which would start a task for each."""

    def __init__(
        self,
        name: str,
        process: asyncio.subprocess.Process,
        on_update: Callable[[Json, int], PromptQueue | None],
        share: GrowingShare,
    ) -> None:
        """`on_update` is given an update's parameters, and its size in bytes. `share` is for one line at a time."""
        assert process.stdin and process.stdout and process.stderr
        self.heard_at = time.monotonic()
        self.last_words = ""
        """Why the program ended, as far as is known."""
        self.has_ended = False
        self._name = name
        self._input = process.stdin
        self._output = process.stdout
        self._errors = process.stderr
        self._on_update = on_update
        self._share = share

    async def send(self, message: Json) -> None:
        self._input.write(json.dumps(message).encode() + b"\n")
        await self._input.drain()

    async def receive(self) -> Json | None:
        while True:
            try:
                message, size = await self._message()
                if not size:
                    self.has_ended = True
                    return None
                if not isinstance(message, dict):
                    continue
                if "id" in message or message.get("method") == "$/cancel_request":
                    return message
                # Agents have further notifications of their own, which a client is meant to ignore.
                if message.get("method") == "session/update" and isinstance(message.get("params"), dict):
                    queue = self._on_update(message.pop("params"), size)
                    if size > LONG_LINE_BYTES and queue is not None:
                        await queue.until_stored()
            finally:
                await self._share.keep(0)

    async def close(self) -> None:
        self._input.close()

    async def log_errors(self) -> None:
        lines, minute_ends_at = 0, 0.0
        while line := await self._start_of_error():
            if time.monotonic() > minute_ends_at:
                lines, minute_ends_at = 0, time.monotonic() + 60
            if not (text := line.decode(errors="replace").strip()):
                continue
            lines += 1
            self.last_words = redact(text)[:MAX_LOGGED_CHARS]
            if lines <= LOGGED_LINES_PER_MINUTE:
                log.info("agent stderr", agent=self._name, line=self.last_words)
            elif lines == LOGGED_LINES_PER_MINUTE + 1:
                log.warning("the agent's further stderr is left out for a minute", agent=self._name)

    async def _start_of_error(self) -> bytes:
        start = b""
        async for piece in _pieces_of_line(self._errors):
            # The filter sees more than is logged, so that no secret is cut in half before it.
            start = start or piece[: 4 * MAX_LOGGED_CHARS]
        return start

    async def _message(self) -> tuple[object, int]:
        """The next line's value and size. The size is 0 at the end, and the value is None if it is not JSON."""
        # Reading what is buffered never waits, and the prompts must get to their updates in between.
        await asyncio.sleep(0)
        line, footprint = bytearray(), Footprint()
        async for piece in _pieces_of_line(self._output):
            line += piece
            footprint.add(piece)
            if footprint.size > LARGEST_RESULT_BYTES:
                # It may have been anybody's text, request or result, so no prompt can be trusted to go on.
                self.last_words = f"it was ended for writing a line of over {LARGEST_RESULT_BYTES // MB} MB in memory"
                return None, 0
            await self._share.grow(footprint.size)
        self.heard_at = time.monotonic()
        try:
            return parse(line), len(line)
        except ValueError:
            return None, len(line)


async def _pieces_of_line(stream: asyncio.StreamReader) -> AsyncIterator[bytes]:
    while True:
        try:
            yield await stream.readuntil()
            return
        except asyncio.LimitOverrunError as overrun:
            yield await stream.read(overrun.consumed)
        except asyncio.IncompleteReadError as end:
            yield end.partial
            return
