"""Finds the messages in what an MCP server sends, without holding one whole. The spool then shortens the long ones."""

from collections.abc import AsyncIterable, AsyncIterator

import httpx2

from gateway.tools.mcp.spool import Spool

MAX_FIELD_BYTES = 4000
"""Of a line in an event other than its data, such as its id."""
_DATA = b"data:"


async def lines_in(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes | None]:
    """Gives the pieces of each line, and then None."""
    async for chunk in chunks:
        *ended, rest = chunk.split(b"\n")
        for piece in ended:
            yield piece
            yield None
        yield rest


class ShortenedBody(httpx2.AsyncByteStream):
    """Takes the place of a response's body, whether that is one message or a stream of events."""

    def __init__(self, response: httpx2.Response, spool: Spool) -> None:
        # A compressed body is measured by what it becomes, so it is decoded here and not by `response`.
        self._original = httpx2.Response(
            response.status_code, headers=response.headers.copy(), stream=response.stream, request=response.request
        )
        response.headers.pop("Content-Encoding", None)
        self._spool = spool
        self._fields: dict[bytes, bytes] = {}
        """The lines of the present event other than its data, by their names."""

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if not self._original.headers.get("Content-Type", "").lower().startswith("text/event-stream"):
            async for message in self._spool.shortened(self._whole()):
                yield message
                return
            return
        async for message in self._spool.shortened(self._data_of_events()):
            data = [_DATA + line for line in message.removesuffix(b"\n").split(b"\n")]
            yield b"\n".join([*self._fields.values(), *data, b"\n"])

    async def aclose(self) -> None:
        await self._original.aclose()

    async def _whole(self) -> AsyncIterator[bytes | None]:
        async for chunk in self._original.aiter_bytes():
            yield chunk
        yield None

    async def _data_of_events(self) -> AsyncIterator[bytes | None]:
        """Gives the pieces of each event's data, and then None."""
        line = b""
        has_data = False
        async for piece in lines_in(_with_line_feeds(self._original.aiter_bytes())):
            if piece is not None and line == _DATA:
                yield piece
            elif piece is not None:
                line += piece
                if line.startswith(_DATA):
                    yield line.removeprefix(_DATA)
                line = _DATA if line.startswith(_DATA) else line[:MAX_FIELD_BYTES]
            elif line:
                if line == _DATA:
                    has_data = True
                    yield b"\n"
                elif (name := line.partition(b":")[0]) in (b"event", b"id", b"retry"):
                    self._fields[name] = line
                line = b""
            else:
                if self._fields and not has_data:
                    # Such an event tells the SDK where to resume, so it is passed on with empty data.
                    yield b"\n"
                yield None
                self._fields.clear()
                has_data = False


async def _with_line_feeds(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """A line of an event may end in CR, in LF or in both."""
    is_after_return = False
    async for chunk in chunks:
        rest = chunk.removeprefix(b"\n") if is_after_return else chunk
        is_after_return = chunk.endswith(b"\r")
        yield rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
