"""A server that sends exactly the bytes it is given, and small streams in each format."""

import asyncio
import json
from dataclasses import dataclass, field

from aiohttp import web

from providers.messages import TextContent, ToolSpec, UserMessage
from tests.fakes.server import LoopbackServer

FORMATS = ("openai_compatible", "openai_responses", "anthropic", "ollama", "gemini")
HELLO = [UserMessage([TextContent("hello")])]
WEATHER = ToolSpec("weather", "The weather.", {"type": "object", "properties": {"city": {"type": "string"}}})
KEY = "sk-not-a-real-key"
HOLD, RESET = object(), object()


@dataclass
class Reply:
    """A piece is bytes, a pause in seconds, an asyncio.Event to wait for, HOLD (stay open) or RESET."""

    pieces: list
    status: int | None = 200
    """None sends no headers at all."""
    headers: dict = field(default_factory=dict)


class WireServer(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.replies, self.requests, self.bodies, self.peers = [], [], [], []
        self.hung_up = asyncio.Event()

    def routes(self):
        return [web.post("/{path:.*}", self._answer)]

    def send(self, *pieces, **options):
        self.replies.append(Reply(list(pieces), **options))

    async def _answer(self, request):
        self.bodies.append(await request.json())
        self.requests.append(request)
        self.peers.append(request.transport.get_extra_info("peername"))
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        response = web.StreamResponse(status=reply.status or 200, headers=reply.headers)
        try:
            if reply.status:
                await response.prepare(request)
            for piece in reply.pieces:
                await self._play(piece, request, response)
        except ConnectionError:
            self.hung_up.set()
        return response

    async def _play(self, piece, request, response):
        if piece is HOLD:
            while request.transport and not request.transport.is_closing():
                await asyncio.sleep(0.005)
            raise ConnectionResetError
        if piece is RESET:
            request.transport.close()
        elif isinstance(piece, bytes):
            await response.write(piece)
            for _ in range(3):  # Lets the client read this piece by itself.
                await asyncio.sleep(0)
        else:
            await (piece.wait() if isinstance(piece, asyncio.Event) else asyncio.sleep(piece))


def dumps(value):
    return json.dumps(value, ensure_ascii=False).encode()


def sse(*payloads):
    return b"".join(b"data: " + dumps(payload) + b"\n\n" for payload in payloads)


def chat(delta=None, finish=None, **extra):
    return sse({"choices": [{"index": 0, "delta": delta or {}, "finish_reason": finish}], **extra})


def gemini(*parts, finish=None, **extra):
    candidate = {"content": {"role": "model", "parts": list(parts)}} | ({"finishReason": finish} if finish else {})
    return sse({"candidates": [candidate], **extra})


def ollama(done=False, reason="stop", **message):
    end = {"done_reason": reason, "prompt_eval_count": 3, "eval_count": 5} if done else {}
    return dumps({"message": {"role": "assistant", "content": ""} | message, "done": done} | end) + b"\n"


def block(index, start, *deltas):
    return sse(
        {"type": "content_block_start", "index": index, "content_block": start},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index},
    )


def message_stop(reason):
    usage = {"input_tokens": 3, "output_tokens": 5}
    return sse({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}, {"type": "message_stop"})


def item(stage, index, **fields):
    return sse({"type": f"response.output_item.{stage}", "output_index": index, "item": fields})


def response_end(status="completed", **fields):
    usage = {"input_tokens": 3, "output_tokens": 5}
    return sse({"type": f"response.{status}", "response": {"status": status, "usage": usage, **fields}})


def text(kind, delta):
    return {
        "openai_compatible": chat({"content": delta}),
        "openai_responses": sse({"type": "response.output_text.delta", "output_index": 1, "delta": delta}),
        "anthropic": sse({"type": "content_block_delta", "index": 1, "delta": {"type": "text_delta", "text": delta}}),
        "ollama": ollama(content=delta),
        "gemini": gemini({"text": delta}),
    }[kind]


def thought(kind):
    """The reasoning "hmm", with the opaque data "UNSHARED" where the format has any."""
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "hmm"}]}
    return {
        "openai_compatible": chat({"reasoning_content": "hmm"}),
        "openai_responses": item("added", 0, type="reasoning", id="rs_1", summary=[])
        + sse({"type": "response.reasoning_summary_text.delta", "output_index": 0, "item_id": "rs_1", "delta": "hmm"})
        + item("done", 0, **reasoning, encrypted_content="UNSHARED"),
        "anthropic": block(
            0,
            {"type": "thinking", "thinking": "", "signature": ""},
            {"type": "thinking_delta", "thinking": "hmm"},
            {"type": "signature_delta", "signature": "UNSHARED"},
        ),
        "ollama": ollama(thinking="hmm"),
        "gemini": gemini({"text": "hmm", "thought": True}),
    }[kind]


def call(kind, city="Oslo", n=2):
    """A call to `weather`, with its arguments in pieces where the format allows."""
    call_id, head, tail = f"call_{n}", '{"city":', f'"{city}"}}'
    function = {"type": "function_call", "id": f"fc_{n}", "call_id": call_id, "name": "weather"}
    arguments = {"type": "response.function_call_arguments.delta", "output_index": n, "item_id": f"fc_{n}"}
    return {
        "openai_compatible": chat(
            {"tool_calls": [{"index": n, "id": call_id, "function": {"name": "weather", "arguments": head}}]}
        )
        + chat({"tool_calls": [{"index": n, "function": {"arguments": tail}}]}),
        "openai_responses": item("added", n, **function, arguments="")
        + sse(arguments | {"delta": head}, arguments | {"delta": tail})
        + item("done", n, **function, arguments=head + tail),
        "anthropic": block(
            n,
            {"type": "tool_use", "id": call_id, "name": "weather", "input": {}},
            *({"type": "input_json_delta", "partial_json": piece} for piece in (head, tail)),
        ),
        "ollama": ollama(tool_calls=[{"function": {"name": "weather", "arguments": {"city": city}}}]),
        "gemini": gemini(
            {"functionCall": {"name": "weather", "args": {"city": city}}}
            | ({"thoughtSignature": "UNSHARED"} if n == 2 else {})
        ),
    }[kind]


def end(kind, cut=False):
    """The terminal marker, with 3 tokens in and 5 out. `cut` says that the token limit was reached."""
    return {
        "openai_compatible": chat(None, "length" if cut else "stop", usage={"prompt_tokens": 3, "completion_tokens": 5})
        + b"data: [DONE]\n\n",
        "openai_responses": response_end("incomplete" if cut else "completed"),
        "anthropic": message_stop("max_tokens" if cut else "end_turn"),
        "ollama": ollama(True, "length" if cut else "stop"),
        "gemini": gemini(
            finish="MAX_TOKENS" if cut else "STOP", usageMetadata={"promptTokenCount": 3, "candidatesTokenCount": 5}
        ),
    }[kind]


def whole(kind):
    """A non-streaming body: the reasoning "hmm", the text "Hi" and a call for Oslo."""
    function, usage = {"name": "weather", "arguments": '{"city":"Oslo"}'}, {"input_tokens": 3, "output_tokens": 5}
    parsed = {"city": "Oslo"}
    message = {"content": "Hi", "reasoning_content": "hmm", "tool_calls": [{"id": "c", "function": function}]}
    output = [
        {"type": "reasoning", "id": "rs", "summary": [{"type": "summary_text", "text": "hmm"}]},
        {"type": "message", "id": "msg", "content": [{"type": "output_text", "text": "Hi"}]},
        {"type": "function_call", "id": "fc", "call_id": "c", **function},
    ]
    content = [
        {"type": "thinking", "thinking": "hmm", "signature": "UNSHARED"},
        {"type": "text", "text": "Hi"},
        {"type": "tool_use", "id": "c", "name": "weather", "input": parsed},
    ]
    parts = [{"text": "hmm", "thought": True}, {"text": "Hi"}, {"functionCall": {"name": "weather", "args": parsed}}]
    counts = {"promptTokenCount": 3, "candidatesTokenCount": 5}
    return {
        "openai_compatible": dumps(
            {"choices": [{"message": message}], "usage": {"prompt_tokens": 3, "completion_tokens": 5}}
        ),
        "openai_responses": dumps({"status": "completed", "error": None, "output": output, "usage": usage}),
        "anthropic": dumps({"content": content, "stop_reason": "tool_use", "usage": usage}),
        "ollama": ollama(
            True, content="Hi", thinking="hmm", tool_calls=[{"function": function | {"arguments": parsed}}]
        ),
        "gemini": gemini(*parts, finish="STOP", usageMetadata=counts).removeprefix(b"data: "),
    }[kind]


async def ask(provider, messages=HELLO, **options):
    return await (await provider.stream(messages, **options)).result()
