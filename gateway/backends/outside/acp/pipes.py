"""Reads and writes an agent's pipes, within bounds. The SDK's own reader takes a line of any length."""

import asyncio
import json
import time
from collections.abc import Callable
from contextlib import suppress

import structlog

from config.payloads import Json, parse
from config.redaction import redact
from gateway.tools.files import MAX_FILE_BYTES

MAX_LINE_BYTES = MAX_FILE_BYTES * 3 // 2
"""One line may hold a whole file in base64."""
MAX_LOGGED_CHARS = 2000
LOGGED_LINES_PER_MINUTE = 300
log = structlog.get_logger()


class Pipes:
    """The transport of the SDK's connection. Updates bypass the SDK, which would start a task for each."""

    def __init__(self, name: str, process: asyncio.subprocess.Process, on_update: Callable[[Json, int], None]) -> None:
        """`on_update` is given an update's parameters, and its size in bytes."""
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

    async def send(self, message: Json) -> None:
        self._input.write(json.dumps(message).encode() + b"\n")
        await self._input.drain()

    async def receive(self) -> Json | None:
        while line := await self._line():
            self.heard_at = time.monotonic()
            try:
                message = parse(line)
            except ValueError:
                continue
            if not isinstance(message, dict):
                continue
            if "id" in message or message.get("method") == "$/cancel_request":
                return message
            # Agents have further notifications of their own, which a client is meant to ignore.
            if message.get("method") == "session/update" and isinstance(message.get("params"), dict):
                self._on_update(message["params"], len(line))
        self.has_ended = True
        return None

    async def close(self) -> None:
        self._input.close()

    async def log_errors(self) -> None:
        lines, minute_ends_at = 0, 0.0
        while True:
            # A line that is too long is dropped, and reading goes on.
            with suppress(ValueError):
                if not (line := await self._errors.readline()):
                    return
                if time.monotonic() > minute_ends_at:
                    lines, minute_ends_at = 0, time.monotonic() + 60
                # The filter sees more than is kept, so that no secret is cut in half before it.
                if not (text := line[: 4 * MAX_LOGGED_CHARS].decode(errors="replace").strip()):
                    continue
                lines += 1
                self.last_words = redact(text)[:MAX_LOGGED_CHARS]
                if lines <= LOGGED_LINES_PER_MINUTE:
                    log.info("agent stderr", agent=self._name, line=self.last_words)
                elif lines == LOGGED_LINES_PER_MINUTE + 1:
                    log.warning("the agent's further stderr is left out for a minute", agent=self._name)

    async def _line(self) -> bytes:
        # Reading what is buffered never waits, and the prompts must get to their updates in between.
        await asyncio.sleep(0)
        try:
            return await self._output.readline()
        except ValueError:
            # It may have been anybody's text, request or result, so no prompt can be trusted to go on.
            self.last_words = f"it was ended for writing a line of over {MAX_LINE_BYTES:,} bytes"
            return b""
