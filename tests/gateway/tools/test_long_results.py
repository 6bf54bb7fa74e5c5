"""A long message from an MCP server stays out of memory until its call has room, however it is framed."""

import gzip
import json
import random
import tracemalloc
from base64 import b64encode

import httpx2
import pytest
from aiohttp import web
from mcp import types
from pydantic_core import from_json

from gateway.byte_budget import MB
from gateway.footprint import Footprint
from gateway.tools.mcp.framing import ShortenedBody
from gateway.tools.mcp.results import output_of
from gateway.tools.mcp.spool import Spool
from tests.fakes import mcp_server
from tests.gateway.tools.calling import call, in_chat, names, started
from tests.gateway.tools.test_mcp import SessionServer, resource, text

LONG = 'a "quoted" line, with {braces}, a \\ and "id": 9\n' * 5000
TOOL = {"name": "get", "inputSchema": {"type": "object"}}


class Framing(SessionServer):
    """Answers a call with the members in `answer`, in the way that `frame` writes them."""

    async def post(self, request):
        if (message := await request.json())["method"] != "tools/call":
            return await super().post(request)
        return self.frame(self.answer | {"jsonrpc": "2.0", "id": message["id"]})


def as_event(message, ending="\n", **options):
    notice = {"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "info", "data": LONG}}
    data = [f"data: {line}" for line in json.dumps(message, **options).splitlines()]
    lines = [": ping", "", f"data:{json.dumps(notice)}", "", "event: message", *data, "id: 7", "", ""]
    return web.Response(text=ending.join(lines), content_type="text/event-stream")


FRAMES = [
    web.json_response,
    lambda message: web.json_response(dict(reversed(message.items()))),
    lambda message: web.Response(
        body=gzip.compress(json.dumps(message).encode()),
        content_type="application/json",
        headers={"Content-Encoding": "gzip"},
    ),
    as_event,
    lambda message: as_event(message, "\r\n", indent=1),
]


async def test_long_results_errors_and_lists_arrive_and_what_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setattr("gateway.tools.mcp.spool.LARGEST_RESULT_BYTES", 2 * MB)
    tools = [TOOL, TOOL | {"name": "wordy", "description": LONG}]
    async with Framing(tools) as server, started(mcp={"s": {"url": f"{server.url}/mcp"}}) as toolbox:
        assert await names(toolbox, "s_*") == ["s_get", "s_wordy"]
        for server.frame in FRAMES:
            for server.answer, expected in [
                ({"result": {"content": [text(LONG)]}}, f"the whole result has {len(LONG)} characters"),
                ({"error": {"code": 1, "message": LONG}}, f"The MCP call failed: {LONG[:100]}"),
                ({"result": {"content": [text("x" * MB)]}}, "limit of 2 MB"),
                ({"result": {"content": [text("🙂" + LONG)]}}, "limit of 2 MB"),
                ({"result": {"content": [], "structuredContent": {"all": [{}] * 30_000}}}, "limit of 2 MB"),
            ]:
                assert expected in (await call(toolbox, "s_get")).text


async def test_a_program_goes_on_after_a_result_that_is_refused(monkeypatch):
    monkeypatch.setattr("gateway.tools.mcp.spool.LARGEST_RESULT_BYTES", 2 * MB)
    async with started(mcp={"s": mcp_server.config()}) as toolbox:
        with in_chat() as files:
            assert "limit of 2 MB" in (await call(toolbox, "s_export", size=MB)).text
            await call(toolbox, "s_export", size=500_000)
    assert [file.content for file in files] == [bytes(500_000)]


@pytest.mark.parametrize("ending", ["\n", "\r", "\r\n"])
async def test_events_are_the_same_wherever_the_chunks_end(ending):
    lines = ["id: 1", "retry: 5", "", ": ping", "", "event: endpoint", "data: /a", "", "data:{", "data:  }", "", ""]
    body = ending.join(lines).encode()

    async def events(size, *, shortened):
        async def chunks():
            for start in range(0, len(body), size):
                yield body[start : start + size]

        headers, request = {"Content-Type": "text/event-stream"}, httpx2.Request("GET", "http://localhost")
        response = httpx2.Response(200, headers=headers, content=chunks(), request=request)
        if shortened:
            response.stream = ShortenedBody(response, Spool("s"))
        return [event async for event in httpx2.EventSource(response)]

    expected = await events(len(body), shortened=False)
    assert len(expected) == 3
    for size in (1, 2, 3, 7, len(body)):
        assert await events(size, shortened=True) == expected


@pytest.mark.parametrize(
    "result",
    [
        {"content": [resource("a://b.bin", blob=b64encode(bytes(MB)).decode())]},
        {"content": [text("🙂" + LONG * 4)]},
        {"content": [text("")] * 5000, "structuredContent": {"all": [{}] * 5000}},
    ],
    ids=["file", "wide text", "many values"],
)
def test_a_footprint_covers_what_the_result_becomes(result):
    raw, sizes, chance = json.dumps(result).encode(), set(), random.Random(1)
    for _ in range(3):
        footprint, start = Footprint(), 0
        while start < len(raw):
            footprint.add(raw[start : (start := start + chance.randrange(1, 200))])
        sizes.add(footprint.size)
    tracemalloc.start()
    try:
        output_of(types.CallToolResult.model_validate(from_json(raw)), send_files=True, redact=str)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    [size] = sizes
    assert size / 4 < peak < 1.1 * size
