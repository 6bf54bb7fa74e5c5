import asyncio
import traceback

import aiohttp
import pytest
from aiohttp import web

from channels import http as module
from channels.errors import Forbidden, Gone, OutcomeUnknown, TooLong, Unavailable
from channels.http import download
from tests.fakes.server import LoopbackServer

SECRET = "signature-in-the-address"


class Files(LoopbackServer):
    def routes(self):
        return [web.get("/{kind}", self._get)]

    async def _get(self, request):
        kind = request.match_info["kind"]
        if kind.isdigit():
            return web.Response(status=int(kind), text=request.headers.get("Authorization"))
        if kind == "loop":
            raise web.HTTPFound(request.url)
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(b"x" * 2000 if kind == "endless" else b"x")
        if kind == "cut":
            request.transport.abort()
        return await asyncio.Future()


async def fetch(url, **options):
    async with aiohttp.ClientSession() as session:
        return await download(session, f"{url}?{SECRET}", 1000, **options)


async def test_headers_are_sent():
    async with Files() as files:
        assert await fetch(f"{files.url}/200", headers={"Authorization": "key"}) == b"key"


@pytest.mark.parametrize(
    ("path", "kind"),
    [
        ("403", Forbidden),
        ("404", Gone),
        ("503", Unavailable),
        ("endless", TooLong),
        ("cut", OutcomeUnknown),
        ("loop", OutcomeUnknown),
        ("stalled", OutcomeUnknown),
    ],
)
async def test_failures_do_not_repeat_the_address(path, kind, monkeypatch):
    if path == "stalled":
        monkeypatch.setattr(module, "DOWNLOAD_TIMEOUT", aiohttp.ClientTimeout(total=0.1))
    async with Files() as files:
        with pytest.raises(kind) as raised:
            await fetch(f"{files.url}/{path}")
    assert SECRET not in "".join(traceback.format_exception(raised.value))
