"""A scripted AG-UI or A2A server, for what real agents do not do on demand."""

import asyncio
import json

from aiohttp import web

from tests.fakes.server import LoopbackServer


class FakeRemoteAgent(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.card = {}
        self.script = []
        """One entry for each POST: a response, a JSON body, or a list of events. An `asyncio.Event` holds a stream."""
        self.requests, self.headers, self.paths = [], [], []

    def routes(self):
        return [web.get("/.well-known/agent-card.json", self._card), web.post("/{path:.*}", self._answer)]

    async def _card(self, request):
        return web.json_response(self.card)

    async def _answer(self, request):
        self.requests.append(await request.json())
        self.headers.append(request.headers)
        self.paths.append(request.path)
        answer = self.script.pop(0)
        if not isinstance(answer, list):
            return web.json_response(answer) if isinstance(answer, dict) else answer
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for event in answer:
            if isinstance(event, asyncio.Event):
                await event.wait()
            else:
                await response.write(f"data: {json.dumps(event)}\r\n\r\n".encode())
        return response
