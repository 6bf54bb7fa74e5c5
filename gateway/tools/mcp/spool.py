"""Keeps an MCP server's long messages out of memory until their calls have room for them.

The SDK would read any message whole and copy it many times. So a long one is written to a temporary file as it arrives,
and the SDK is given a short stand-in. The call that gets the stand-in takes its share of the memory, and only then
reads the file. No other call on the connection waits meanwhile, and a slow server holds no memory.
"""

import asyncio
import codecs
import json
import re
import tempfile
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import IO, Any

import structlog
from mcp import MCPError, types
from pydantic_core import from_json

from config.payloads import Json
from gateway.byte_budget import LARGEST_RESULT_BYTES, MB
from gateway.footprint import Footprint
from gateway.tasks import in_thread
from gateway.tools.errors import ToolError
from gateway.tools.share import current_share

SHORT_BYTES = 64_000
"""A message of up to this size goes straight to the SDK."""
CLAIMED_WITHIN_S = 30.0
"""A call takes its result at once. One that nobody takes was meant for a call that has ended."""
MAX_ERROR_CHARS = 100_000
_EDGE_BYTES = 1000
_STAND_IN = "draftwire/spooled"
_SCALAR = rb'(?:"(?:[^"\\]|\\.)*"|[\w.+-]+)'
_OTHER = rb'\s*"(?!id")\w+"\s*:\s*%b\s*' % _SCALAR
_ID = rb'\s*"id"\s*:\s*(%b)\s*' % _SCALAR
# A response has one member that is not a scalar, so its id is either near its start or near its end.
_RESPONSE = re.compile(rb'\s*\{(?:%b,|%b,)*\s*"(?:result|error)"\s*:' % (_ID, _OTHER))
_LAST_ID = re.compile(rb",%b(?:,%b)*\}\s*\Z" % (_ID, _OTHER))
log = structlog.get_logger()


class Message:
    """One message, from its first byte until it has been read or dropped."""

    def __init__(self) -> None:
        self.unwritten = bytearray()
        self.is_long = False
        self.refusal = ""
        """Why it cannot be read. The rest of it is then dropped as it arrives."""
        self.footprint = Footprint()
        self._head = b""
        self._tail = b""
        self._file: IO[bytes] | None = None
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    async def add(self, piece: bytes) -> None:
        self.unwritten += piece
        if len(self.unwritten) > SHORT_BYTES:
            self.is_long = True
            await self.flush()

    async def flush(self) -> None:
        piece = bytes(self.unwritten)
        self.unwritten.clear()
        self._head = self._head or piece[:_EDGE_BYTES]
        self._tail = (self._tail + piece)[-_EDGE_BYTES:]
        if not self.refusal:
            await in_thread(self._write, piece)

    def response_id(self, *, has_ended: bool) -> bytes | None:
        """In JSON. None if it is no response, or if its id is still to come."""
        if not (start := _RESPONSE.match(self._head)):
            return None
        end = _LAST_ID.search(self._tail) if has_ended else None
        return start[1] or (end[1] if end else None)

    def parse(self) -> Any:
        assert self._file
        self._file.seek(0)
        return from_json(self._file.read(), cache_strings="keys")

    def close(self) -> None:
        if self._file:
            # What a full disk did not take is of no use any more.
            with suppress(OSError):
                self._file.close()

    def _write(self, piece: bytes) -> None:
        # One byte that is not UTF-8 should not cost the whole result.
        piece = self._decoder.decode(piece).encode()
        self.footprint.add(piece)
        if self.footprint.size > LARGEST_RESULT_BYTES:
            self.refusal = f"it would take more than the limit of {LARGEST_RESULT_BYTES // MB} MB of memory"
            return
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            self._file.write(piece)
            self._file.flush()
        except OSError as error:
            self.refusal = f"it could not be written to a temporary file ({error.strerror})"


class Spool:
    """The long messages of one connection."""

    def __init__(self, server: str) -> None:
        self._server = server
        self._unclaimed: dict[str, Message] = {}

    async def shortened(self, pieces: AsyncIterator[bytes | None]) -> AsyncIterator[bytes]:
        """Gives each message whole, or its stand-in. None among the pieces marks the end of a message."""
        message: Message | None = Message()
        try:
            async for piece in pieces:
                if piece is None:
                    short = await self._ended(message) if message else b""
                    message = Message()
                    if short:
                        yield short
                elif message:
                    await message.add(piece)
                    # The call need not wait for an end that may never come.
                    if message.refusal and (id := message.response_id(has_ended=False)):
                        short = self._stand_in(message, id)
                        message = None
                        yield short
        finally:
            if message:
                message.close()

    async def restore(self, request: Any, call_next: Callable[[Any], Awaitable[Json]]) -> Json:
        """A middleware, which puts the real result in the place of a stand-in."""
        result = await call_next(request)
        if not (message := self._unclaimed.pop(str(result.get(_STAND_IN)), None)):
            return result
        try:
            if message.refusal:
                raise ToolError(f"The MCP server answered, but its result was left out: {message.refusal}.")
            if request.method == "tools/call":
                await current_share().take_to_parse(message.footprint.size)
            response = await in_thread(message.parse)
        except ValueError:
            raise MCPError(types.PARSE_ERROR, "the server's answer is not valid JSON") from None
        finally:
            message.close()
        match response:
            case {"result": dict(whole)}:
                return whole
            case {"error": {"code": int(code), "message": str(text)}}:
                raise MCPError(code, text[:MAX_ERROR_CHARS])
        raise MCPError(types.PARSE_ERROR, "the server's answer is neither a result nor an error")

    def close(self) -> None:
        for key in list(self._unclaimed):
            self._drop(key)

    async def _ended(self, message: Message) -> bytes:
        if not message.is_long:
            return bytes(message.unwritten)
        await message.flush()
        if id := message.response_id(has_ended=True):
            return self._stand_in(message, id)
        log.warning("mcp message dropped: it is long, and answers no request", server=self._server)
        message.close()
        return b""

    def _stand_in(self, message: Message, id: bytes) -> bytes:
        self._unclaimed[key := uuid.uuid4().hex] = message
        asyncio.get_running_loop().call_later(CLAIMED_WITHIN_S, self._drop, key)
        return b'{"jsonrpc":"2.0","id":%b,"result":%b}' % (id, json.dumps({_STAND_IN: key}).encode())

    def _drop(self, key: str) -> None:
        if message := self._unclaimed.pop(key, None):
            message.close()
