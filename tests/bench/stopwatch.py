"""Times every word from the model to the screen, across a network with a fixed delay."""

import asyncio
import json
import time
from statistics import fmean

from aiohttp import web

from tests.bench.rig import Exchange, Watched
from tests.daemon import until
from tests.fakes.discord import FakeDiscord
from tests.fakes.matrix import FakeMatrix
from tests.fakes.model import FakeModel, words
from tests.fakes.slack import FakeSlack
from tests.fakes.teams import FakeTeams
from tests.fakes.telegram import FakeTelegram

TYPING_S = 0.5
DELAY_S = 0.025
"""Each way, between the daemon and a platform. The model has none."""


def mean_lag_s(left_at, shown_at):
    return fmean(shown - left for left, shown in zip(left_at, shown_at, strict=True))


def _event(delta, finish=None):
    return f"data: {json.dumps({'choices': [{'index': 0, 'delta': delta, 'finish_reason': finish}]})}\n\n".encode()


class Script:
    """A model's answer that keeps to a timetable, one word in each delta."""

    def __init__(self, deltas, word_s):
        self.word_s, self.left_at = word_s, []
        self.called_at = self.connection = None
        events = (_event({"content": delta}) for delta in deltas)
        self._chunks = [b"%x\r\n%b\r\n" % (len(event), event) for event in events]

    @property
    def late_s(self):
        """How far behind the timetable each word left, which is the harness's fault and not the daemon's."""
        return [at - self.called_at - number * self.word_s for number, at in enumerate(self.left_at)]

    async def play(self, connection):
        # A burst is 12,000 words a second. A timer that writes ready bytes costs far less than a task that sleeps.
        loop, over = asyncio.get_running_loop(), asyncio.Event()
        self.called_at, self.connection = time.monotonic(), connection

        def write():
            if connection.is_closing():
                return over.set()
            self.left_at.append(now := time.monotonic())
            sent = len(self.left_at)
            connection.write(self._chunks[sent - 1])
            if sent == len(self._chunks):
                return over.set()
            return loop.call_later(self.called_at + sent * self.word_s - now, write)

        write()
        await over.wait()


class PunctualModel(FakeModel):
    """Answers with a `Script`."""

    async def _complete(self, request):
        script = self.respond(await request.json())
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        response.enable_chunked_encoding()
        await response.prepare(request)
        await script.play(request.transport)
        if not script.connection.is_closing():
            await response.write(_event({}, "stop") + b"data: [DONE]\n\n")
        return response


class TimedExchange(Exchange):
    def __init__(self, deltas, word_s):
        super().__init__(deltas, word_s)
        self.answer = Script(deltas, word_s)
        self._texts = []

    def see(self, shown):
        # The texts are searched only after the run, when that takes no time from the daemon.
        self._texts.append(shown.text)
        super().see(shown)

    @property
    def shown_at(self):
        """When each word was first on screen. One that never was counts as shown with the last write."""
        first_seen = {}
        for at, text in zip(reversed(self.written_at), reversed(self._texts), strict=True):
            first_seen |= dict.fromkeys(words(text), at)
        return [first_seen.get(word, self.written_at[-1]) for word in self._words]


class Distant(Watched):
    """Puts a fake behind the delay. Its own `latency_s` would delay a poll's answer twice, and a pushed event never."""

    polled = False

    def routes(self):
        return [web.route(route.method, route.path, _delayed(route.handler)) for route in super().routes()]

    async def say(self, *args, **kwargs):
        if not self.polled:
            await asyncio.sleep(DELAY_S)
        return await super().say(*args, **kwargs)


def _delayed(handler):
    async def handle(request):
        await asyncio.sleep(DELAY_S)
        try:
            response = await handler(request)
        except ConnectionResetError:
            # The daemon gave the call up while it was on its way.
            return web.Response()
        await asyncio.sleep(DELAY_S)
        return response

    return handle


class Telegram(Distant, FakeTelegram):
    polled = True


class Discord(Distant, FakeDiscord):
    pass


class Slack(Distant, FakeSlack):
    pass


class Matrix(Distant, FakeMatrix):
    polled = True

    async def open_chat(self, place, user):
        """They invite the bot, see it join, and type."""
        if (room := self.chat_id(place)) not in self._members:
            self.members(place, user).setdefault(self.user_id(user), f"User {user}")
            self.invite(place, user)
            await until(lambda: room not in self.invited)
            await asyncio.sleep(TYPING_S)


class Teams(Distant, FakeTeams):
    pass
