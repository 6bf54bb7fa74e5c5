import asyncio
import gzip
import socket
from ipaddress import ip_network

import pytest
from aiohttp import web
from aiohttp.abc import AbstractResolver

from gateway.tools.built_in import fetch
from gateway.tools.built_in.fetch import is_reachable
from gateway.tools.errors import ToolError
from gateway.tools.readable import readable
from tests.fakes.server import LoopbackServer

LOOPBACK = [ip_network("127.0.0.1/32")]


class Site(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.hits = 0
        self.respond = None

    @property
    def port(self):
        return int(self.url.rpartition(":")[2])

    def routes(self):
        return [web.get("/{path:.*}", self._get)]

    async def _get(self, request):
        self.hits += 1
        response = self.respond(request) if self.respond else web.Response(text="hello")
        return await response if asyncio.iscoroutine(response) else response


class Resolver(AbstractResolver):
    """Every name leads to loopback."""

    async def resolve(self, host, port=0, family=socket.AF_INET):
        return [{"hostname": host, "host": "127.0.0.1", "port": port, "family": socket.AF_INET, "proto": 0, "flags": 0}]

    async def close(self):
        pass


@pytest.fixture
async def site():
    async with Site() as server:
        yield server


async def get(url, allowed=LOOPBACK):
    return await fetch.fetch_tool(allowed, Resolver()).run({"url": url}, None)


def redirect(location):
    return web.Response(status=302, headers={"Location": location})


@pytest.mark.parametrize(
    "address",
    [
        *["127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1", "192.0.0.8"],
        *["198.18.0.1", "224.0.0.1", "240.0.0.1", "255.255.255.255", "::", "::1", "fe80::1%eth0", "fc00::1", "fec0::1"],
        *["ff0e::1", "::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::a00:1", "64:ff9b:1::1", "2002:a00:1::", "2001::1"],
        *["2001:db8::1", "0x7f.1", "name"],
    ],
)
def test_addresses_that_are_not_public(address):
    assert not is_reachable(address)


@pytest.mark.parametrize("address", ["93.184.216.34", "2606:2800::1", "::ffff:93.184.216.34", "64:ff9b::5db8:d822"])
def test_public_addresses(address):
    assert is_reachable(address)


def test_an_allowed_network_opens_only_itself():
    allowed = [ip_network("10.0.0.0/8"), ip_network("fd00::/8")]
    assert all(is_reachable(address, allowed) for address in ("10.1.1.1", "::ffff:10.1.1.1", "fd00::1"))
    assert not is_reachable("192.168.0.1", allowed)


@pytest.mark.parametrize("host", ["127.0.0.1", "site.test", "[::ffff:127.0.0.1]", "2130706433", "0x7f.1", "127.1"])
async def test_loopback_is_refused_however_it_is_written(site, host):
    with pytest.raises(ToolError, match=r"not a public address|not a canonical"):
        await get(f"http://{host}:{site.port}/", allowed=[])
    assert site.hits == 0


async def test_the_guard_judges_every_redirect(site, monkeypatch):
    # Both servers are on loopback, so the first connection alone is let through.
    verdicts = [True]
    monkeypatch.setattr(fetch, "is_reachable", lambda *args: verdicts.pop() if verdicts else is_reachable(*args))
    async with Site() as inner:
        site.respond = lambda request: redirect(f"http://inner.test:{inner.port}/")
        with pytest.raises(ToolError, match=r"inner\.test is not a public address"):
            await get(site.url, allowed=[])
    assert (site.hits, inner.hits) == (1, 0)


async def test_redirects_are_followed_up_to_the_limit(site):
    site.respond = lambda request: (
        redirect(f"/{left - 1}") if (left := int(request.match_info["path"])) else web.Response(text="there")
    )
    assert await get(f"http://site.test:{site.port}/{fetch.MAX_REDIRECTS}") == "there"
    with pytest.raises(ToolError, match="redirects"):
        await get(f"{site.url}/{fetch.MAX_REDIRECTS + 1}")


async def test_only_http_is_fetched(site, tmp_path):
    (page := tmp_path / "page.txt").write_text("local")
    site.respond = lambda request: redirect(page.as_uri())
    for url in (page.as_uri(), site.url):
        with pytest.raises(ToolError):
            await get(url)


@pytest.mark.parametrize(("options", "cause"), [({"status": 404}, "404"), ({"content_type": "image/png"}, "not text")])
async def test_what_cannot_be_read_is_explained(site, options, cause):
    site.respond = lambda request: web.Response(body=b"x", **options)
    with pytest.raises(ToolError, match=cause):
        await get(site.url)


async def test_size_is_bounded_after_decompression(site):
    body = gzip.compress(b"a" * 5 * fetch.MAX_BYTES)
    site.respond = lambda request: web.Response(
        body=body, content_type="text/plain", headers={"Content-Encoding": "gzip"}
    )
    notice, text = (await get(site.url)).split("\n")
    assert "Only the first" in notice and len(text) == fetch.MAX_BYTES


async def test_time_is_bounded(site, monkeypatch):
    monkeypatch.setattr(fetch, "TIMEOUT_S", 0.05)
    site.respond = lambda request: asyncio.Event().wait()
    with pytest.raises(ToolError, match="did not arrive"):
        await get(site.url)


async def test_a_very_long_header_is_no_obstacle(site):
    site.respond = lambda request: web.Response(text="hello", headers={"Content-Security-Policy": "a" * 40_000})
    assert await get(site.url) == "hello"


@pytest.mark.parametrize(
    ("text", "codec", "declared", "meta"),
    [
        ("สวัสดี", "cp874", "; charset=windows-874", ""),
        ("こんにちは①", "cp932", "; charset=Windows-31J", ""),
        ("“quoted”", "cp1252", "; charset=ISO-8859-1", ""),
        ("Привет", "cp1251", "", '<meta charset="windows-1251">'),
        ("Привет", "koi8-r", "", '<meta http-equiv="Content-Type" content="text/html; charset=koi8-r">'),
        ("Привет", "utf-16", "", ""),
        ("Отчёт отправлен в бухгалтерию", "cp1251", "", ""),
        ("Привет", "utf-8", "; charset=utf8mb4", ""),
    ],
)
async def test_a_page_is_decoded_as_a_browser_would(site, text, codec, declared, meta):
    body = f"{meta}<p>{text}".encode(codec)
    site.respond = lambda request: web.Response(body=body, headers={"Content-Type": f"text/html{declared}"})
    assert await get(site.url) == text


async def test_a_page_becomes_readable_text(site):
    page = """<title>Café</title><style>p {}</style><script>"<p>no"</script><svg><title>icon</title></svg>
        <h2>Menu</h2><p>Tea  &amp;\n <b>cake</b>, <a href="/more">more</a><ul><li><p>one<li>two</ul>
        <pre>a\n  b</pre><table><tr> <td>x<td>y</table><![odd]>R&D"""
    site.respond = lambda request: web.Response(text=page, content_type="text/html", charset="latin-1")
    assert await get(site.url) == f"Café\n## Menu\nTea & cake, more ({site.url}/more)\n- one\n- two\na\n  b\nx | y\nR&D"


@pytest.mark.parametrize("rubbish", ["<!--", "<a ", "<![", "</", "<a href='//['>"])
def test_broken_markup_keeps_the_text_before_it(rubbish):
    assert readable("<p>kept</p>" + rubbish * 20_000, "http://site.test/").startswith("kept")
