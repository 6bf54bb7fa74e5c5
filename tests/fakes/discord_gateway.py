"""Discord's gateway: sessions that can be resumed, heartbeats, and the close codes for a bad token or intent."""

import asyncio
import contextlib
import itertools

from aiohttp import WSMsgType, web

GUILDS, GUILD_MESSAGES, DIRECT_MESSAGES, MESSAGE_CONTENT = 1, 1 << 9, 1 << 12, 1 << 15
PRIVILEGED = 1 << 1 | 1 << 8 | MESSAGE_CONTENT


class Gateway:
    def __init__(self, platform):
        self.platform = platform
        self.reachable = True
        self.heartbeat_ms = 41250
        self.intents = 0
        self.identified = self.resumed = 0
        self._socket = self._session = None
        self._events = []
        self._sent = 0
        self._sessions = itertools.count()
        self._writing = asyncio.Lock()

    def dispatch(self, name, data):
        """Adds an event to the session. With no session it is lost, as on Discord."""
        if self._session:
            self._events.append({"op": 0, "t": name, "s": len(self._events) + 1, "d": data})

    async def flush(self):
        async with self._writing:
            with contextlib.suppress(ConnectionError):
                while self._socket is not None and self._sent < len(self._events):
                    self._sent += 1
                    await self._socket.send_json(self._events[self._sent - 1])

    async def drop(self, code=4000, *, resumable=True):
        socket, self._socket = self._socket, None
        self.platform.connected.clear()
        if not resumable:
            self._session = None
        await socket.close(code=code)

    async def ask_to_reconnect(self):
        """Discord's routine request to resume on another connection."""
        socket, self._socket = self._socket, None
        self.platform.connected.clear()
        await socket.send_json({"op": 7, "d": None})

    async def handle(self, request):
        if not self.reachable:
            raise web.HTTPServiceUnavailable
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        with contextlib.suppress(ConnectionError):
            await socket.send_json({"op": 10, "d": {"heartbeat_interval": self.heartbeat_ms}})
            async for frame in socket:
                if frame.type is WSMsgType.TEXT:
                    await self._receive(socket, **frame.json())
        if self._socket is socket:
            self._socket = None
        return socket

    async def _receive(self, socket, op, d):
        if op == 1:
            await socket.send_json({"op": 11})
        elif d["token"] != self.platform.token:
            await socket.close(code=4004)
        elif op == 2 and d["intents"] & PRIVILEGED & ~(MESSAGE_CONTENT * self.platform.content_granted):
            await socket.close(code=4014)
        elif op == 2:
            self.identified += 1
            self.intents, self._session, self._events = d["intents"], f"session{next(self._sessions)}", []
            session = {"session_id": self._session, "resume_gateway_url": self.platform.config()["gateway_url"]}
            self.platform.greet(session)
            await self._attach(socket, 0)
        elif op == 6 and self._session and d["session_id"] == self._session:
            self.resumed += 1
            self.dispatch("RESUMED", {})
            await self._attach(socket, d["seq"])
        elif op == 6:
            await socket.send_json({"op": 9, "d": False})

    async def _attach(self, socket, sequence):
        self._socket, self._sent = socket, sequence
        await self.flush()
        self.platform.connected.set()
