"""The real daemon between the fake platforms and the scripted model, with a clock on every reply."""

import asyncio
import itertools
import re
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import aiohttp
import psutil
from prometheus_client.parser import text_string_to_metric_families

from gateway.backends.summaries import PROMPT as SUMMARY_PROMPT
from tests.bench.figures import Figure
from tests.daemon import Daemon
from tests.fakes.model import Answer, FakeModel, prose, words
from tests.fakes.platform import Place
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram

REPLY_TIMEOUT_S = 120
AMPLE_BUDGET = {"rate_limit": 1000}
"""The budget still keeps its windows, but holds nothing back."""


class Exchange:
    """One question and its reply."""

    def __init__(self, deltas, delay_s):
        self.answer = Answer(self._stream(deltas), delay_s=delay_s, usage=False)
        self.asked_at = self.generated_at = None
        self.written_at = []
        self.over = asyncio.Event()
        self.exact = self.streamed = False
        self.prompt_messages = 0
        self._words, self._messages = words(deltas), {}

    @property
    def first_words_s(self):
        return self.written_at[0] - self.asked_at

    @property
    def gaps_s(self):
        return [after - before for before, after in itertools.pairwise([self.asked_at, *self.written_at])]

    @property
    def final_wait_s(self):
        return self.written_at[-1] - self.generated_at

    def see(self, shown):
        self.written_at.append(time.monotonic())
        # A native draft gives way to the message that is sent after it.
        self._messages.pop(f"draft:{shown.place}", None)
        self._messages[shown.id] = shown
        self.streamed |= shown.open
        if _closed(shown) and self._words[-1] in shown.text:
            messages = self._messages.values()
            self.exact = all(map(_closed, messages)) and words(" ".join(m.text for m in messages)) == self._words
            self.over.set()

    def _stream(self, deltas):
        yield from deltas
        self.generated_at = time.monotonic()


def _closed(shown):
    return not shown.open and not shown.buttons


class Watched:
    """Makes a fake hand each write to its exchange, and keep no log that would grow with the run."""

    def __init__(self, bot=4242, *, metered=False):
        super().__init__(bot)
        self.metered = metered
        self.exchanges = {}
        self.outcomes = Counter()

    async def open_chat(self, place, user):
        """What a person must do before they can write to the bot there, which on most platforms is nothing."""

    def show(self, shown):
        self.screen[shown.id] = shown
        if (exchange := self.exchanges.get(shown.place.chat)) and not exchange.over.is_set():
            exchange.see(shown)
        else:
            self.outcomes["stray"] += 1

    def forget(self):
        """Only while no reply is under way."""
        self.outcomes.update(call.outcome for call in self.calls)
        self.calls.clear()
        self.screen.clear()


class Telegram(Watched, FakeTelegram):
    def forget(self):
        super().forget()
        self._wire.clear()
        self._bodies.clear()


class Slack(Watched, FakeSlack):
    pass


class Rig:
    def __init__(self, model, platforms, daemon, start_s):
        self.platforms, self.daemon, self.start_s = platforms, daemon, start_s
        self._model, self._process = model, psutil.Process(daemon.process.pid)
        self._chats, self._inexact = itertools.count(1), 0
        model.respond = self._respond

    @property
    def cpu_s(self):
        return sum(self._process.cpu_times()[:2])

    @property
    def rss_mb(self):
        return self._process.memory_info().rss / 2**20

    async def ask(self, deltas, delay_s=0.0, *, group=False):
        return await self.put(Exchange(deltas, delay_s), group=group)

    async def put(self, exchange, *, group=False, chat=None):
        """Somebody asks in `chat`, or else in the next: 1, 2, 3… The bots take turns. Returns at the reply's end."""
        chat = chat or next(self._chats)
        platform = self._platform_of(chat)
        await platform.open_chat(Place(chat, group), 10**6 + chat)
        platform.exchanges[chat], exchange.asked_at = exchange, time.monotonic()
        await platform.say(f"question{chat}", Place(chat, group), user=10**6 + chat)
        try:
            await asyncio.wait_for(exchange.over.wait(), REPLY_TIMEOUT_S)
        except TimeoutError:
            raise TimeoutError(f"a reply did not end in {REPLY_TIMEOUT_S} s\n{self.daemon.log[-2000:]}") from None
        del platform.exchanges[chat]
        self._inexact += not exchange.exact
        return exchange

    async def ask_many(self, count, lanes, deltas, delay_s=0.0):
        """`count` replies, `lanes` at a time."""
        left = iter(range(count))

        async def lane():
            return [await self.ask(deltas, delay_s) for _ in left]

        return list(itertools.chain(*await asyncio.gather(*(lane() for _ in range(lanes)))))

    async def unfinished(self):
        """How many replies the daemon has in flight or waiting, by its own metrics."""
        async with aiohttp.request("GET", f"{self.daemon.url}/metrics") as response:
            gauges = {family.name: family.samples for family in text_string_to_metric_families(await response.text())}
        return sum(sample.value for sample in gauges["draftwire_replies_in_flight"] + gauges["draftwire_queue_depth"])

    def forget(self):
        for platform in self.platforms:
            platform.forget()

    def count(self, outcome):
        self.forget()
        return sum(platform.outcomes[outcome] for platform in self.platforms)

    def faults(self, name="inexact replies, stray or refused writes"):
        return Figure(name, self._inexact + self.count("stray") + self.count("refused"), at_most=0)

    def _platform_of(self, chat):
        return self.platforms[chat % len(self.platforms)]

    def _respond(self, body):
        self._model.requests.clear()
        if body["messages"][0]["content"] == SUMMARY_PROMPT:
            return Answer(prose(60))
        chat = int(re.search(r"question(\d+)", str(body["messages"][-1]))[1])
        exchange = self._platform_of(chat).exchanges[chat]
        exchange.prompt_messages = len(body["messages"])
        return exchange.answer


@asynccontextmanager
async def running(*platforms, channel=None, prepare=None, model=None):
    """Gives a `Rig`. `prepare` is awaited with the store's URL before the daemon starts."""
    async with AsyncExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="draftwire-bench-")))
        model = await stack.enter_async_context(model or FakeModel())
        channels = {}
        for platform in platforms:
            await stack.enter_async_context(platform)
            channels[f"bot{platform.bot}"] = platform.config() | {"allow_from": ["*"]} | (channel or {})
        store = f"sqlite:///{home}/draftwire.db"
        if prepare:
            await prepare(store)
        config = {"providers": {"main": model.config()}, "agents": {"default": {"provider": "main"}}}
        daemon = Daemon(home, config | {"channels": channels, "storage": {"url": store}})
        try:
            began_at = time.monotonic()
            await daemon.start(*platforms)
            yield Rig(model, platforms, daemon, time.monotonic() - began_at)
        finally:
            if daemon.process:
                await daemon.kill()
