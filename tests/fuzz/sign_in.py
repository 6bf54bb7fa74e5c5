"""Whatever a browser brings back from a sign-in gets a page, and only the right state and code lead any further."""

import asyncio
from contextlib import asynccontextmanager, closing
from string import Template
from urllib.parse import unquote

import aiohttp
from yarl import URL

from gateway.http.connect import ConnectPages
from gateway.store.connections import Account
from gateway.tools.mcp import personal_oauth  # noqa: F401  Coverage is measured only in what is imported here.
from tests.fakes.mcp_oauth import Authority
from tests.fakes.mcp_server import serving
from tests.fakes.server import LoopbackServer
from tests.fuzz.inbox import PATIENCE_S, open_inbox
from tests.fuzz.mutation import ODD_TEXTS, joined, split, text_mutator

ACCOUNT = Account("fuzz:1", "7", "tracker")
SEEDS = [
    joined(0, "$PATH?code=$CODE&state=$STATE&iss=$ISSUER\nCookie: $COOKIE\nAccept-Language: de,en;q=0.8"),
    joined(0, "$PATH?error=access_denied&error_description=%3Cscript%3E&state=$STATE\nCookie: $COOKIE"),
    joined(0, "$PATH?code=wrong&state=$STATE\nCookie: draftwire_chat=a; $COOKIE"),
]
"""The target and the headers of a request. Each name with a `$` stands for the value of that sign-in."""
_SCRAPS = ["$CODE", "$STATE", "&state=", "&code=", "&error=", "&iss=", "%00", "%ff", "%ed%a0%bd", "<script>"]
mutate = text_mutator([*ODD_TEXTS, *_SCRAPS, *'&=?#;[]/"+'], 3000)


class Server(LoopbackServer):
    serving = True

    def __init__(self, services):
        super().__init__()
        self.services = services

    def mount(self, app):
        app.add_routes(ConnectPages(self).routes())


@asynccontextmanager
async def rig():
    authority = Authority()
    async with serving(authority.app) as issuer:
        sections = {
            "tools": {"mcp": {"tracker": {"url": authority.resource, "oauth": {"per_user": True}}}},
            "server": {"public_url": "http://127.0.0.1"},
            "storage": {"secret": "a-long-enough-secret"},
        }
        async with (
            open_inbox({"type": "web"}, **sections) as inbox,
            Server(inbox.services) as server,
            aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as session,
        ):
            yield server, session, issuer


async def _agree(session, link):
    """Gives the values with which the browser would return."""
    async with session.get(link, allow_redirects=False) as opened:
        [cookie] = opened.cookies.values()
    async with session.get(opened.headers["Location"], allow_redirects=False) as agreed:
        back = URL(agreed.headers["Location"])
    values = {name: back.query[name.lower()] for name in ("CODE", "STATE")}
    return values | {"PATH": back.path, "COOKIE": f"{cookie.key}={cookie.value}"}


async def _request(server, text):
    """Byte for byte, since a client would tidy the address. Gives the status and the whole response."""
    target, *headers = [line for line in text.splitlines() if line] or ["/"]
    lines = [f"GET {target} HTTP/1.1", "Host: 127.0.0.1", "Connection: close", *headers, "", ""]
    reader, writer = await asyncio.open_connection("127.0.0.1", URL(server.url).port)
    with closing(writer):
        writer.write("\r\n".join(lines).encode(errors="surrogatepass"))
        response = (await asyncio.wait_for(reader.read(), PATIENCE_S)).decode(errors="replace")
    return int(response.split()[1]), response


async def check(data, server, session, issuer):
    store = server.services.credentials.connections
    link = await store.begin(ACCOUNT, "/")
    values = await _agree(session, f"{server.url}/connect/{link}") | {"ISSUER": issuer}
    text = Template(split(data)[1]).safe_substitute(values)
    status, response = await _request(server, text)
    state = (await store.sign_in(link)).state
    assert status in (200, 400, 404, 410, 502), response
    assert (status == 200) == (state != "open")
    assert "text/html" not in response or "<script" not in response
    assert state == "open" or (values["STATE"] in unquote(text) and link in text)
    assert ("/connections " in response) == (state == "confirming")
    assert state != "confirming" or values["CODE"] in unquote(text)
    assert not await store.of(ACCOUNT.bot, ACCOUNT.person)
    if data in SEEDS:
        assert state == ("confirming", "declined", "open")[SEEDS.index(data)]
