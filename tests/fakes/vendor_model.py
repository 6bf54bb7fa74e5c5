"""A scripted model in the three formats that coding agents speak: Anthropic's, OpenAI's Responses and Gemini's."""

import asyncio
import json
from contextlib import suppress
from uuid import uuid4

from aiohttp import web

from tests.fakes.model import Answer, FakeModel

FRESH, CACHED, OUTPUT = 3, 45_000, 7
"""The tokens of each call. As in a real session, nearly all of the input comes from the cache."""


class VendorModel(FakeModel):
    """A request that offers no tools is an agent's side call, such as for a title, and is not part of the script."""

    def __init__(self):
        super().__init__()
        self.names = []
        """The model that each request asked for. Gemini's format has it in the path."""

    def routes(self):
        return [web.post("/{path:.*}", self._stream)]

    async def _stream(self, request):
        body = json.loads(await request.read())
        formats = {"messages": _anthropic, "responses": _responses, "streamGenerateContent": _gemini}
        if not (events := formats.get(request.path.replace(":", "/").rpartition("/")[2])):
            raise web.HTTPNotFound
        self.names.append(body.get("model", request.path))
        answer = Answer(["Aside."])
        if body.get("tools"):
            self.requests.append(body)
            answer = self.script.pop(0) if self.script else self.respond(body)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        with suppress(ConnectionError):
            await response.prepare(request)
            for event in events(answer, body):
                if isinstance(event, asyncio.Event):
                    await self._hold(event, request)
                else:
                    name = f"event: {event['type']}\n" if "type" in event else ""
                    await response.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        return response


def _deltas(answer, event):
    return (event(delta) if isinstance(delta, str) else delta for delta in answer.deltas)


def _anthropic(answer, body):
    def block(stage, index, **fields):
        return {"type": f"content_block_{stage}", "index": index} | fields

    usage = {"input_tokens": FRESH, "cache_read_input_tokens": CACHED, "cache_creation_input_tokens": 0}
    message = {"id": f"msg_{uuid4().hex}", "type": "message", "role": "assistant", "model": body["model"]}
    yield {"type": "message_start", "message": message | {"content": [], "usage": usage | {"output_tokens": 1}}}
    yield block("start", 0, content_block={"type": "text", "text": ""})
    yield from _deltas(answer, lambda text: block("delta", 0, delta={"type": "text_delta", "text": text}))
    yield block("stop", 0)
    for index, (name, arguments) in enumerate(answer.calls, 1):
        call = {"type": "tool_use", "id": f"toolu_{uuid4().hex}", "name": name, "input": {}}
        yield block("start", index, content_block=call)
        yield block("delta", index, delta={"type": "input_json_delta", "partial_json": json.dumps(arguments)})
        yield block("stop", index)
    reason = "tool_use" if answer.calls else "end_turn"
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage | {"output_tokens": OUTPUT}}
    yield {"type": "message_stop"}


def _responses(answer, body):
    response = {"id": f"resp_{uuid4().hex}"}
    message = {"type": "message", "id": f"msg_{uuid4().hex}", "role": "assistant", "content": []}
    yield {"type": "response.created", "response": response}
    yield {"type": "response.output_item.added", "item": message}
    yield from _deltas(answer, lambda text: {"type": "response.output_text.delta", "delta": text})
    text = "".join(delta for delta in answer.deltas if isinstance(delta, str))
    yield {"type": "response.output_item.done", "item": message | {"content": [{"type": "output_text", "text": text}]}}
    for name, arguments in answer.calls:
        call = {"type": "function_call", "call_id": f"call_{uuid4().hex}", "name": name}
        yield {"type": "response.output_item.done", "item": call | {"arguments": json.dumps(arguments)}}
    usage = {"input_tokens": FRESH + CACHED, "output_tokens": OUTPUT, "total_tokens": FRESH + CACHED + OUTPUT}
    usage["input_tokens_details"] = {"cached_tokens": CACHED}
    yield {"type": "response.completed", "response": response | {"usage": usage}}


def _gemini(answer, body):
    def chunk(*parts, **fields):
        return {"candidates": [{"content": {"role": "model", "parts": parts}} | fields]}

    yield from _deltas(answer, lambda text: chunk({"text": text}))
    calls = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in answer.calls]
    usage = {"promptTokenCount": FRESH + CACHED, "cachedContentTokenCount": CACHED, "candidatesTokenCount": OUTPUT}
    yield chunk(*calls or [{"text": ""}], finishReason="STOP") | {"usageMetadata": usage}
