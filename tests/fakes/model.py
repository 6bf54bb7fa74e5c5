"""A scripted OpenAI-compatible server for end-to-end tests."""

import asyncio
import json
import re
from dataclasses import dataclass, field

from aiohttp import web

from tests.fakes.server import LoopbackServer

WORD = re.compile(r"r\d+w\d+")


def prose(count, job=1, first=0):
    """Markdown deltas whose every word is unique, so that loss, repeats and disorder all show."""
    shapes = {2: "**{} ", 4: "{}** ", 9: "`{}` ", 13: "{} < 2 & ", 19: "{}.\n\n"}
    return [shapes.get(n % 20, "{} ").format(f"r{job}w{n}") for n in range(first, first + count)]


def words(text):
    return WORD.findall(text if isinstance(text, str) else "".join(part for part in text if isinstance(part, str)))


@dataclass
class Answer:
    """One model call. Among the deltas, an asyncio.Event holds the stream until it is set."""

    deltas: list = field(default_factory=list)
    calls: list[tuple[str, dict]] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    delay_s: float = 0.005
    finish: str | None = "stop"
    """None ends the stream with no terminal marker."""
    status: int = 200
    error: str = "scripted failure"
    usage: bool = True


def _fault_in(messages):
    """OpenAI wants one result for each call, before any other message."""
    waiting = []
    for message in [*messages, {"role": "assistant"}]:
        if message["role"] == "tool":
            if message.get("tool_call_id") not in waiting:
                return "A message with role 'tool' must be a response to a preceding message with 'tool_calls'."
            waiting.remove(message["tool_call_id"])
        elif waiting:
            return f"An assistant message with 'tool_calls' must be followed by tool messages. Missing: {waiting}"
        else:
            waiting = [call["id"] for call in message.get("tool_calls") or ()]
    return None


class FakeModel(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.requests = []
        self.hung_up = 0
        self.script = []
        """Answers in order; with none left, `respond` gives one."""
        self.respond = lambda body: Answer(["ok"])

    def config(self):
        return {"type": "openai_compatible", "base_url": f"{self.url}/v1", "api_key": "key", "model": "fake"}

    def routes(self):
        return [web.post("/v1/chat/completions", self._complete)]

    async def _complete(self, request):
        self.requests.append(body := await request.json())
        if fault := _fault_in(body["messages"]):
            return web.json_response({"error": {"message": fault, "type": "invalid_request_error"}}, status=400)
        answer = self.script.pop(0) if self.script else self.respond(body)
        if answer.status != 200:
            return web.json_response({"error": {"message": answer.error}}, status=answer.status)
        calls = [
            {"index": n, "id": f"call_{len(self.requests)}_{n}", "type": "function"}
            | {"function": {"name": name, "arguments": json.dumps(arguments)}}
            for n, (name, arguments) in enumerate(answer.calls)
        ]
        finish = "tool_calls" if calls else answer.finish
        usage = {"prompt_tokens": 10, "completion_tokens": len(answer.deltas)} if answer.usage else None
        if not body.get("stream"):
            message = {"role": "assistant", "content": "".join(answer.deltas), "tool_calls": calls or None}
            return web.json_response({"choices": [{"message": message, "finish_reason": finish}], "usage": usage})
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})

        async def send(delta, reason=None, **extra):
            chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]} | extra
            await response.write(f"data: {json.dumps(chunk)}\n\n".encode())

        try:
            await response.prepare(request)
            for key, deltas in (("reasoning_content", answer.reasoning), ("content", answer.deltas)):
                for delta in deltas:
                    if isinstance(delta, asyncio.Event):
                        await self._hold(delta, request)
                    else:
                        await send({key: delta})
                        await asyncio.sleep(answer.delay_s)
            if calls:
                await send({"tool_calls": calls})
            if finish:
                await send({}, finish, usage=usage)
                await response.write(b"data: [DONE]\n\n")
        except ConnectionError:
            self.hung_up += 1
        return response

    async def _hold(self, gate, request):
        while not gate.is_set():
            if request.transport is None or request.transport.is_closing():
                raise ConnectionResetError
            await asyncio.sleep(0.01)
