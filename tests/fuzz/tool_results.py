"""An MCP server's event comes out as it went in, however it is cut, and the other readers of a tool's text take any."""

import json
from types import SimpleNamespace
from unittest.mock import patch

import httpx2

from gateway.tools.arguments import unquoted
from gateway.tools.mcp.framing import ShortenedBody
from gateway.tools.mcp.spool import Spool
from gateway.tools.untrusted import stored_addresses
from gateway.tools.working_folder.secrets import without_secrets
from tests.fuzz.mutation import joined, split, text_mutator

SEEDS = [
    joined(7, 'See https://example.com/a_(b), [c](example.org/d) and "id": 2}\n\ndata: e'),
    joined(300, '["1", {"n": "2"}]'),
    joined(1000, "-----BEGIN PRIVATE KEY-----\n" + "QUJD" * 20 + "\n-----END PRIVATE KEY----- sk-" + "aB3" * 10),
]
mutate = text_mutator([*'"\\{}[],:().\r\n', '"id":', "https://", "data:", "1e999", "-----", "\\ud83d"], 2000)
_NUMBERS = {"anyOf": [{"type": "integer"}, {"type": "object", "additionalProperties": {"type": "number"}}]}
_SCHEMA = {"type": "object", "properties": {"a": {"type": "array", "items": _NUMBERS}}}


async def _events(body, size, spool):
    async def chunks():
        for start in range(0, len(body), size):
            yield body[start : start + size]

    request = httpx2.Request("POST", "http://127.0.0.1/")
    response = httpx2.Response(200, headers={"Content-Type": "text/event-stream"}, content=chunks(), request=request)
    return [event async for event in ShortenedBody(response, spool)]


async def check(data):
    choices, text = split(data)
    text = text.encode(errors="replace").decode()
    members = [("jsonrpc", "2.0"), ("id", 7), ("result", {"text": text})]
    response = json.dumps(dict(members[:: 1 if choices % 2 else -1]), ensure_ascii=False)
    ending, size, spool = ("\n", "\r", "\r\n")[choices % 3], 16 + choices % 500, Spool("a")
    # Then most messages count as long, and go through a file.
    with patch("gateway.tools.mcp.spool.SHORT_BYTES", 100):
        await _events(text.encode(), size, spool)
        [event] = await _events(f"id: 1{ending}data: {response}{ending * 2}".encode(), size, spool)
    short = json.loads(event.partition(b"data:")[2])

    async def answer(request):
        return short["result"]

    assert (short["id"], await spool.restore(SimpleNamespace(method="tools/list"), answer)) == (7, {"text": text})
    spool.close()
    json.dumps(unquoted({"a": text}, _SCHEMA), allow_nan=False)
    stored_addresses([text])
    without_secrets(text.encode(), ())
