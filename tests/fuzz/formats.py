"""In each of the five formats, any payloads end in one message that can be stored, counted and sent back."""

import json
from contextlib import AsyncExitStack, asynccontextmanager

from aiohttp import web

from gateway.delivery.filters import source_list, tidy
from gateway.store.codec import MESSAGE
from providers.factory import create_provider
from providers.messages import TextContent, ToolResultMessage, Usage
from tests.fakes.server import LoopbackServer
from tests.fuzz.mutation import encoded, json_mutator
from tests.providers import wire

_SOURCE = {"url": "https://example.com", "uri": "https://example.com", "title": "a"}
_EXTRAS = {
    "openai_compatible": wire.chat(
        {
            "reasoning_details": [{"type": "reasoning.text", "text": "a", "signature": "b"}],
            "executed_tools": [{"index": 0, "type": "search", "output": "a"}],
            "images": [{"image_url": {"url": "data:image/png;base64,QUJD"}}],
            "annotations": [{"url_citation": _SOURCE}],
        },
        usage={"total_tokens": 9, "prompt_tokens_details": {"cached_tokens": 1}},
    ),
    "openai_responses": wire.item("done", 3, type="web_search_call", id="a")
    + wire.item("done", 4, type="image_generation_call", id="b", result="QUJD", output_format="png")
    + wire.sse({"type": "response.output_text.annotation.added", "annotation": _SOURCE}),
    "anthropic": wire.sse({"type": "message_start", "message": {"id": "a", "usage": {"cache_read_input_tokens": 1}}})
    + wire.block(3, {"type": "server_tool_use", "id": "a", "name": "web_search"})
    + wire.block(4, {"type": "web_search_tool_result", "tool_use_id": "a"})
    + wire.block(5, {"type": "text", "text": "a"}, {"type": "citations_delta", "citation": _SOURCE}),
    "ollama": wire.ollama(images=["QUJD"]),
    "gemini": wire.gemini(
        {"executableCode": {"code": "a"}},
        {"codeExecutionResult": {"output": "b"}},
        {"inlineData": {"mimeType": "image/png", "data": "QUJD"}},
        usageMetadata={"thoughtsTokenCount": 1, "cachedContentTokenCount": 1},
    ),
}


def _seed(stream):
    lines = [line.removeprefix(b"data: ") for line in stream.splitlines()]
    return encoded([json.loads(line) for line in lines if line.startswith(b"{")])


_STREAMS = {
    kind: [
        _seed(wire.thought(kind) + wire.text(kind, "Hi") + wire.call(kind) + wire.end(kind)),
        _seed(_EXTRAS[kind] + wire.end(kind)),
        _seed(wire.text(kind, "Hi") + wire.sse({"error": {"code": 429, "message": "a", "metadata": {"raw": "b"}}})),
    ]
    for kind in wire.FORMATS
}
_WHOLE = {kind: encoded(json.loads(wire.whole(kind))) for kind in wire.FORMATS}
_MUTATORS = {kind: json_mutator([*_STREAMS[kind], _WHOLE[kind]]) for kind in wire.FORMATS}
SEEDS = [b"%s %s" % (kind.encode(), seed) for kind in wire.FORMATS for seed in (*_STREAMS[kind], _WHOLE[kind])]


def mutate(data, random):
    kind, _, document = data.partition(b" ")
    return b"%s %s" % (kind, _MUTATORS[kind.decode()](document, random))


class Model(LoopbackServer):
    def routes(self):
        return [web.post("/{path:.*}", self._answer)]

    async def _answer(self, request):
        return web.Response(body=self.body)


@asynccontextmanager
async def rig():
    async with Model() as model, AsyncExitStack() as stack:
        settings = {"model": "m", "base_url": model.url, "api_key": wire.KEY, "max_retries": 0}
        providers = {kind: create_provider(settings | {"type": kind}) for kind in wire.FORMATS}
        for provider in providers.values():
            stack.push_async_callback(provider.close)
        yield model, providers


def _as_stream(kind, document):
    try:
        lines = [encoded(payload) for payload in json.loads(document)]
    except RecursionError:
        lines = [document[1:-1]]
    return b"".join(line + b"\n" if kind == "ollama" else b"data: %s\n\n" % line for line in lines)


async def check(data, model, providers):
    kind, _, document = data.decode().partition(" ")
    provider, is_stream = providers[kind], document.startswith("[")
    model.body = _as_stream(kind, document.encode()) if is_stream else document.encode()
    if is_stream:
        events = [event async for event in await provider.stream(wire.HELLO)]
        assert [event for event in events if event.type in ("done", "error")] == events[-1:]
        message = events[-1].partial
        assert "".join(event.delta for event in events if event.type == "text_delta") == message.text
    else:
        message = await provider.chat(wire.HELLO)
    assert (message.stop_reason == "error") == bool(message.error_kind)
    usage = (message.usage or Usage(0, 0)) + (message.extra_usage or Usage(0, 0))
    counts = usage.input_tokens, usage.output_tokens, message.cache_read_tokens, message.cache_write_tokens
    assert all(type(count) is int and 0 <= count < 2**53 for count in counts)
    source_list(message)
    kept, _ = tidy(message, inline_thinking=True)
    assert MESSAGE.load(MESSAGE.dump(kept)) == kept
    results = [ToolResultMessage(call.id, call.name, [TextContent("ok")]) for call in kept.tool_calls]
    model.body = wire.whole(kind)
    assert (await provider.chat([*wire.HELLO, kept, *(results or wire.HELLO)])).text == "Hi"
