"""What every loopback platform shares: the screen, strict limits, injected faults and a log of calls."""

import asyncio
import itertools
import time
from collections import defaultdict, deque
from dataclasses import dataclass

from aiohttp import web

from channels.contract.peer import GROUP, PRIVATE, Peer, Place, Shown
from tests.fakes.server import LoopbackServer

__all__ = ["GROUP", "PRIVATE", "WRITES", "Call", "FakePlatform", "Place", "Refused", "Shown"]

WRITES = ("send", "edit", "delete", "draft", "start_stream", "append_stream", "stop_stream", "send_file")


@dataclass
class Call:
    at: float
    op: str
    place: Place | None
    args: dict
    outcome: str = "ok"
    """`ok`, `429`, `refused` (the platform's own refusal), or the injected fault's name."""


class Refused(Exception):
    """Raised by a fake's handler with the platform's answer to a call that breaks its rules."""

    def __init__(self, response, outcome="refused"):
        self.response, self.outcome = response, outcome


class FakePlatform(LoopbackServer, Peer):
    """A fake implements the methods that raise NotImplementedError, and answers API calls through `serve`."""

    type = ""
    has_threads = True

    def __init__(self, bot=4242):
        super().__init__()
        self.bot = bot
        self.metered = True
        self.latency_s = 0.0
        self.connected = asyncio.Event()
        self.screen: dict[str, Shown] = {}
        self.frames: list[str] = []
        self.calls: list[Call] = []
        self.pings: list[str] = []
        self.fault = lambda call: None
        """Gives None, `502`, `reset`, `hang`, `lost` (applied, then reset), `markup`, `blocked` or `429:<seconds>`."""
        self.ids = itertools.count(1000)
        self._windows = defaultdict(deque)

    def config(self):
        """The channel's YAML settings: `type`, tokens and addresses."""
        raise NotImplementedError

    def user_id(self, user):
        raise NotImplementedError

    def chat_id(self, place):
        raise NotImplementedError

    async def say(self, text, place=PRIVATE, *, user=1, mention=True, reply_to=None, file=None, bot=False):
        """A person writes, mentioning the bot in a group; also while the gateway is away. Gives the message's id.

        `reply_to` is a message's id, and `file` is (name, media type, bytes).
        """
        raise NotImplementedError

    async def repeat(self, message_id):
        """Delivers a person's message a second time."""
        raise NotImplementedError

    async def click(self, shown, label, *, user=1):
        raise NotImplementedError

    async def react(self, shown, emoji, *, user=1, remove=False):
        """A person adds a reaction to one of the bot's messages, or takes it back."""
        raise NotImplementedError

    def refusal(self, fault, call):
        """The platform's answer for the injected faults `markup`, `blocked` and `429:<seconds>`."""
        raise NotImplementedError

    def messages(self, place=PRIVATE):
        """The bot's messages there. A place with no thread takes in its threads."""
        return [
            shown
            for shown in self.screen.values()
            if shown.place == place or Place(shown.place.chat, shown.place.group) == place
        ]

    async def unreachable_config(self):
        async with type(self)() as gone:
            return gone.config()

    async def send_file(self, name, media_type, content):
        await self.say("look", file=(name, media_type, content))

    def text(self, place=PRIVATE):
        return "\n".join(shown.text for shown in self.messages(place))

    def count(self, *, op=None, outcome=None):
        return sum(op in (None, call.op) and outcome in (None, call.outcome) for call in self.calls)

    def fail(self, op, fault, *, times=1, skip=0):
        """Injects `fault` into the next `times` calls of `op`, after letting `skip` pass."""
        seen, before = itertools.count(), self.fault
        self.fault = lambda call: fault if call.op == op and skip <= next(seen) < skip + times else before(call)

    def show(self, shown):
        self.screen[shown.id] = shown
        self.frames.append(shown.text)

    def spend(self, call, *windows):
        """Charges one call to each (key, count, seconds), or refuses it as the platform would."""
        if not self.metered:
            return
        now, wait = time.monotonic(), 0.0
        for window in windows:
            _, count, seconds = window
            calls = self._windows[window]
            while calls and calls[0] <= now - seconds:
                calls.popleft()
            if len(calls) >= count:
                wait = max(wait, calls[0] + seconds - now)
        if wait:
            raise Refused(self.refusal(f"429:{wait}", call), "429")
        for window in windows:
            self._windows[window].append(now)

    async def serve(self, request, op, place, args, answer):
        """Logs one API call and gives `answer(call)`, unless a fault is injected. `op` is as in `Channel.limits`."""
        await asyncio.sleep(self.latency_s)
        self.calls.append(call := Call(time.monotonic(), op, place, args))
        fault = self.fault(call)
        call.outcome = fault or "ok"
        if fault == "hang":
            await asyncio.Event().wait()
        if fault == "502":
            return web.Response(status=502, text="Bad Gateway")
        if fault not in (None, "lost", "reset"):
            return self.refusal(fault, call)
        try:
            response = web.Response() if fault == "reset" else answer(call)
        except Refused as refused:
            call.outcome, response = refused.outcome, refused.response
        await asyncio.sleep(self.latency_s)
        if fault and request.transport:
            request.transport.abort()
        return response
