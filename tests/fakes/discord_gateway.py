"""Discord's gateway: shards, sessions that can be resumed, heartbeats, and the close codes for what is refused."""

import asyncio
import contextlib
import itertools
import time

from aiohttp import WSMsgType, web

GUILDS, GUILD_MESSAGES, DIRECT_MESSAGES, MESSAGE_CONTENT = 1, 1 << 9, 1 << 12, 1 << 15
PRIVILEGED = 1 << 1 | 1 << 8 | MESSAGE_CONTENT


class Session:
    def __init__(self, id, shard):
        self.shard = shard
        self.id, self.socket, self.sent = id, None, 0
        self._events = []
        self._writing = asyncio.Lock()

    def serves(self, server):
        """What happens in no server goes to the first shard."""
        number, count = self.shard
        return (int(server or 0) >> 22) % count == number

    def add(self, name, data):
        self._events.append({"op": 0, "t": name, "s": len(self._events) + 1, "d": data})

    async def flush(self):
        async with self._writing:
            with contextlib.suppress(ConnectionError):
                while self.socket is not None and self.sent < len(self._events):
                    self.sent += 1
                    await self.socket.send_json(self._events[self.sent - 1])


class Gateway:
    def __init__(self, platform):
        self.platform = platform
        self.reachable = True
        self.heartbeat_ms = 41250
        self.intents = 0
        self.identified = self.resumed = 0
        self.other_servers = []
        """The ids of further servers that the bot is in, in which nothing happens."""
        self.identified_at = []
        self._sessions = []
        """Oldest first. A bot may have several at once, and each gets every event of its shard."""
        self._greeted = None
        self._numbers = itertools.count()
        self._flushing = set()

    @property
    def listeners(self):
        return sum(session.socket is not None for session in self._sessions)

    def advice(self):
        limit = {"total": 1000, "remaining": 1000 - self.identified, "reset_after": 1000, "max_concurrency": 1}
        shards = len(self.other_servers) // 2000 + 1
        return {"url": self.platform.config()["gateway_url"], "shards": shards, "session_start_limit": limit}

    def dispatch(self, name, data):
        """Adds an event to each session. With no session it is lost, as on Discord."""
        for session in [self._greeted] if self._greeted else self._sessions:
            if name == "READY" or session.serves(data["id"] if name == "GUILD_CREATE" else data.get("guild_id")):
                session.add(name, data)

    async def flush(self):
        """Waits only for the newest session, because an older one's process may be frozen."""
        for session in self._sessions[:-1]:
            self._flushing.add(task := asyncio.create_task(session.flush()))
            task.add_done_callback(self._flushing.discard)
        if self._sessions:
            await self._sessions[-1].flush()

    async def drop(self, code=4000, *, resumable=True):
        socket = self._detach()
        if not resumable:
            self._sessions.pop()
        await socket.close(code=code)

    async def ask_to_reconnect(self):
        """Discord's routine request to resume on another connection."""
        await self._detach().send_json({"op": 7, "d": None})

    def _detach(self):
        session = self._sessions[-1]
        socket, session.socket = session.socket, None
        self.platform.connected.clear()
        return socket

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
        for session in self._sessions:
            if session.socket is socket:
                session.socket = None
        return socket

    async def _receive(self, socket, op, d):
        if op == 1:
            await socket.send_json({"op": 11})
        elif d["token"] != self.platform.token:
            await socket.close(code=4004)
        elif op == 2 and d["intents"] & PRIVILEGED & ~(MESSAGE_CONTENT * self.platform.content_granted):
            await socket.close(code=4014)
        elif op == 2:
            session = Session(f"session{next(self._numbers)}", d.get("shard", (0, 1)))
            if sum(map(session.serves, self.other_servers)) >= 2500:
                await socket.close(code=4011)
                return
            self.identified += 1
            self.identified_at.append(time.monotonic())
            self.intents = d["intents"]
            self._sessions = [*(each for each in self._sessions if each.socket is not None), session]
            self._greeted = session
            self.platform.greet({"session_id": session.id, "resume_gateway_url": self.platform.config()["gateway_url"]})
            self._greeted = None
            await self._attach(session, socket, 0)
        elif op == 6 and (session := next((each for each in self._sessions if each.id == d["session_id"]), None)):
            self.resumed += 1
            session.add("RESUMED", {})
            await self._attach(session, socket, d["seq"])
        elif op == 6:
            await socket.send_json({"op": 9, "d": False})

    async def _attach(self, session, socket, sequence):
        session.socket, session.sent = socket, sequence
        await session.flush()
        self.platform.connected.set()
