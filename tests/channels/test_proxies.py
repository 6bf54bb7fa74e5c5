"""Each adapter is given an address where nothing listens, so only the proxy leads to its platform."""

import asyncio
import contextlib
import json
import re

import aiohttp
import pytest

from channels.contract.bot import Bot, words
from channels.errors import Unavailable
from config.network import through
from config.redaction import redact_error
from tests.daemon import free_port


@contextlib.asynccontextmanager
async def proxy_to(port, scheme):
    """Gives the URL of a proxy that takes every connection to this loopback port."""
    serving = set()

    async def copy(source, sink):
        with contextlib.suppress(OSError), contextlib.closing(sink):
            while chunk := await source.read(2**16):
                # An HTTP proxy is asked for a whole URL, and its server for only the path.
                sink.write(re.sub(rb"\A(\w+) \w+://[^/ ]+", rb"\1 ", chunk))

    async def handshake(reader, writer):
        _, methods = await reader.readexactly(2)
        await reader.readexactly(methods)
        writer.write(bytes([5, 0]))
        assert (await reader.readexactly(10))[:4] == bytes([5, 1, 0, 1])
        writer.write(bytes([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]))

    async def serve(reader, writer):
        serving.add(asyncio.current_task())
        if scheme.startswith("socks"):
            await handshake(reader, writer)
        from_platform, to_platform = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(copy(reader, to_platform), copy(from_platform, writer))

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    try:
        yield f"{scheme}://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    finally:
        server.close()
        for task in serving:
            task.cancel()


@pytest.fixture(autouse=True)
def no_proxy_variables(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.mark.parametrize(
    ("scheme", "named_by"), [("http", "HTTP_PROXY"), ("http", "proxy"), ("socks5h", "ALL_PROXY"), ("socks5", "proxy")]
)
async def test_a_message_comes_and_goes_through_the_proxy(platform, monkeypatch, scheme, named_by):
    port = int(platform.url.rpartition(":")[2])
    settings = json.loads(json.dumps(platform.config()).replace(f":{port}", f":{free_port()}"))
    async with proxy_to(port, scheme) as proxy:
        if named_by == "proxy":
            settings["proxy"] = proxy
        else:
            monkeypatch.setenv(named_by, proxy)
        async with Bot(platform, **settings) as bot:
            await bot.listen()
            await bot.channel.send(await bot.route(), words("hello"), "1")
    assert platform.text() == "hello"


async def test_no_proxy_is_honoured(platform, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    async with Bot(platform) as bot:
        assert bot.id


async def test_a_socks_proxy_that_is_down_is_an_outage(platform):
    bot = Bot(platform, proxy=f"socks5://user:s3cr3t@127.0.0.1:{free_port()}")
    with pytest.raises(Unavailable) as outage:
        await bot.channel.open()
    await bot.channel.close()
    assert "s3cr3t" not in str(outage.value)


@pytest.mark.parametrize("proxy", ["socks://127.0.0.1:1080/", "socks5://127.0.0.1", "SOCKS5H://127.0.0.1:1080"])
async def test_a_socks_proxy_may_be_written_as_desktops_and_curl_write_it(proxy):
    connector = through(proxy)["connector"]
    await connector.close()
    assert (connector._proxy_type.name, connector._proxy_port) == ("SOCKS5", 1080)


@pytest.mark.parametrize("password", ["s3cr3t", "s3cr3t%40x", "s3cr3t#x", "s3cr3t/x"])
async def test_a_proxy_that_refuses_its_password_does_not_get_it_shown(password):
    async def refuse(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as server:
        address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with aiohttp.ClientSession(**through(f"http://me:{password}@{address}")) as session:
            with pytest.raises(aiohttp.ClientError) as refusal:
                await session.get(f"https://{address}/")
    assert f"http://me:[redacted]@{address}" in redact_error(str(refusal.value))


def test_an_address_with_a_port_is_not_taken_for_a_password():
    line = '{"url":"https://example.org:8448/profile/@ann:example.org","base":"http://db:80","user":"@bob:x"}'
    assert redact_error(line) == line
