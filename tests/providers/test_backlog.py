"""A reply whose reader is held up is taken off its connection meanwhile."""

import asyncio

import pytest
import uvloop

from draftwire import create_provider
from providers.errors import ProviderError
from providers.http.backlog import Backlog
from providers.http.room import making_room
from tests.providers import wire
from tests.providers.test_resting import stream_of, tls  # noqa: F401


def test_a_reply_is_whole_though_its_server_closes_while_it_waits_for_room(tls):  # noqa: F811
    kind, deltas = "openai_compatible", [f"{number} ".ljust(1000) for number in range(600)]

    async def reply():
        has_closed = asyncio.Event()

        async def make_room(size):
            if not has_closed.is_set():
                await has_closed.wait()
                await asyncio.sleep(0.2)

        async def answer(reader, writer):
            await reader.readuntil(b"hello")
            writer.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")
            for piece in (*(wire.text(kind, delta) for delta in deltas), wire.end(kind)):
                writer.write(piece)
                await asyncio.sleep(0)
            await asyncio.sleep(0.05)
            writer.transport.abort()
            has_closed.set()

        async with await asyncio.start_server(answer, "127.0.0.1", ssl=tls) as server:
            url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            async with create_provider({"type": kind, "model": "m", "base_url": url, "max_retries": 0}) as provider:
                with making_room(make_room):
                    return await (await stream_of(provider)).result()

    message = uvloop.run(reply())
    assert (message.stop_reason, message.text) == ("stop", "".join(deltas))


async def test_a_failure_comes_after_the_bytes_that_arrived_before_it(monkeypatch):
    monkeypatch.setattr("providers.http.backlog.MAX_BYTES", 250_000)
    arriving = asyncio.Queue()
    backlog, received = Backlog(arriving.get), b""
    with backlog.held_up():
        arriving.put_nowait(b"first")
        await asyncio.sleep(0.01)
    assert arriving.empty() and await backlog.read() == b"first"
    for letter in (b"a", b"b", b"c"):
        arriving.put_nowait(letter * 100_000)
    with pytest.raises(ProviderError, match="before they could be read"):
        while True:
            received += await backlog.read()
    backlog.close()
    assert received == b"a" * 100_000 + b"b" * 100_000
