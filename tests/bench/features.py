"""Each feature through each interface, small and large, over TLS and with the new connections counted.

One daemon serves everything. The platforms are 25 ms away each way, and the model answers at once. A figure is the
median time from the request to the first words of its answer. Its limit is the round trips that the platform demands,
plus the time that reading the file takes in this process. What crosses no network is given one round trip, which its
user would pay anyway. The target is twice the limit.
"""

import asyncio
import itertools
import tempfile
import time
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from statistics import median

import aiohttp

from channels.files import File
from gateway.readers import parser
from gateway.readers.kinds import kind_of
from gateway.readers.reading import ReadRequest
from tests.bench import samples
from tests.bench.figures import Figure
from tests.bench.indexing import indexed
from tests.bench.stopwatch import DELAY_S, Discord, Matrix, Slack, Teams, Telegram
from tests.bench.tls import Tls
from tests.channels.web.site import Site, Visitor, upload
from tests.fakes.model import Answer, FakeModel
from tests.fakes.platform import Place
from tests.fakes.speech import OGG, FakeSpeech

ROUND_TRIP_S = 2 * DELAY_S
SETTLE_S = 0.15
"""For a reply's last write, so that the next question does not wait for it."""
IDLE_S = 20
"""A person's pause between two questions."""
TOKEN, ADMIN_TOKEN = "the-benchmarks-own-api-token", "the-benchmarks-own-admin-token"
MAX_CHARS = 200_000
PLATFORMS = {
    # The round trips for a newcomer's question, for one in a group, and for one with a file.
    "Telegram": (Telegram, 1, 1, 3),
    "Discord": (Discord, 1, 2, 2),
    "Slack": (Slack, 2, 2, 2),
    "Matrix": (Matrix, 1, 2, 2),
    "Teams": (Teams, 1, 2, 2),
}
FILES = (
    ("a {}-page text", samples.text, (1, 30)),
    ("a {}-page PDF", samples.pdf, (1, 30)),
    ("a {}-page Word file", samples.word, (1, 30)),
    ("a workbook of {} rows", samples.workbook, (20, 2000)),
    ("a {}-megapixel photo", samples.photo, (1, 24)),
)
TOOLS = (
    ("current_time", {}),
    ("knowledge_search", {"query": "the rate"}),
    ("memory_save", {"text": "They are vegetarian."}),
    ("schedule_list", {}),
)
COMMANDS = ("help", "status", "model", "memory", "schedules", "timezone", "new")
PAGES = ("", "status", "status.json", "activity", "activity.json", "metrics", "healthz")


class Watch:
    """Waits for the first write to a chat that holds some words."""

    def __init__(self, words):
        self._words, self.over = words, asyncio.Event()

    def see(self, shown):
        if self._words in shown.text:
            self.over.set()


class Trial:
    """The daemon, and the ways to ask it. Each gives the seconds until the answer showed."""

    def __init__(self, site, model, tls, http, tries):
        self.site, self._model, self._tls, self._http, self._tries = site, model, tls, http, tries
        self._numbers = itertools.count(1)

    async def figure(self, name, limit_s, ask):
        connections, took_s = self._tls.connections, []
        for _ in range(self._tries):
            took_s.append(await ask())
            await asyncio.sleep(SETTLE_S)
        note = f"limit {1000 * limit_s:.0f}; {self._tls.connections - connections} new connections"
        return Figure(name, 1000 * median(took_s), "ms", round(2000 * limit_s), note)

    async def ask(self, platform, text="Why?", *, chat=1, group=False, call=None):
        await platform.open_chat(Place(chat, group), chat)
        words = self._script(call)
        return await self._shown(platform, chat, words, platform.say(text, Place(chat, group), user=chat))

    async def ask_as_newcomer(self, platform):
        return await self.ask(platform, chat=100 + next(self._numbers))

    async def command(self, platform, name):
        return await self._shown(platform, 1, "", platform.say(f"{'!' if platform.type == 'matrix' else '/'}{name}"))

    async def send_file(self, platform, file):
        await self.command(platform, "new")
        await asyncio.sleep(SETTLE_S)
        # Other bytes each time, or a recording's transcript would come from the store.
        content = file[2] + b" " * next(self._numbers) if file[1].startswith("audio/") else file[2]
        return await self._shown(platform, 1, self._script(), platform.say("Read it.", file=(*file[:2], content)))

    async def ask_in_browser(self, text, files=()):
        async with Visitor() as visitor:
            await visitor.connect(self.site)
            words, began_at = self._script(), time.monotonic()
            await visitor.say(text, files=files)
            await visitor.next(lambda event: words in event.get("html", ""))
            return time.monotonic() - began_at

    async def post(self, platform, key, text):
        """`key` is `text`, `prompt` or `hook`."""
        words = self._script() if key == "prompt" else f"r{next(self._numbers)}w0"
        path, body = "messages", {"channel": platform.type, "chat": "2", key: f"{words} {text}"}
        if key == "hook":
            path, body = "hooks/bench", {"words": f"{words} {text}"}
        return await self._shown(platform, 2, words, self._request("POST", f"api/v1/{path}", TOKEN, json=body))

    async def open(self, page):
        began_at = time.monotonic()
        await self._request("GET", page, ADMIN_TOKEN)
        return time.monotonic() - began_at

    async def _request(self, method, path, token, **options):
        headers = {"Authorization": f"Bearer {token}"}
        async with self._http.request(method, f"{self.site.url}/{path}", headers=headers, **options) as response:
            await response.read()

    def _script(self, call=None):
        words = f"r{next(self._numbers)}w0"
        self._model.requests.clear()
        self._model.script = [*[Answer(calls=[call])] * bool(call), Answer([f"{words} and so on."], delay_s=0)]
        return words

    async def _shown(self, platform, chat, words, request):
        watch = platform.exchanges[chat] = Watch(words)
        began_at = time.monotonic()
        await request
        try:
            await asyncio.wait_for(watch.over.wait(), 30)
        except TimeoutError:
            raise TimeoutError(f"no answer on {platform.type}\n{self.site.log[-2000:]}") from None
        return time.monotonic() - began_at


def reading_s(file):
    """The second reading is timed, because the first one imports the library."""
    request = ReadRequest(File(file[0], file[2], kind_of(file[2])), MAX_CHARS, takes_images=True)
    parser.read(request)
    began_at = time.process_time()
    parser.read(request)
    return time.process_time() - began_at


async def _start(stack, tries):
    home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="draftwire-bench-")))
    tls = Tls(home)
    model, speech, *platforms = [
        await stack.enter_async_context(tls.secure(server))
        for server in (FakeModel(), FakeSpeech(), *(kind() for kind, *_ in PLATFORMS.values()))
    ]
    (home / "handbook").mkdir()
    for number, page in enumerate(samples.pages_of(100)):
        (home / f"handbook/{number}.md").write_text(page)
    unlimited = {"limits": {"user_messages_per_minute": 10_000}}
    channels = {p.type: p.config() | unlimited | {"allow_from": ["*"], "rate_limit": False} for p in platforms}
    hook = {"channel": "telegram", "chat": "2", "text": "{{ words }}"}
    tools = ["current_time", "memory_*", "schedule_*"]
    agent = {"provider": "main", "tools": tools, "knowledge": ["handbook"], "history_tokens": 100_000}
    config = {
        "providers": {"main": model.config()},
        "agents": {"default": agent},
        "knowledge": {"handbook": {"path": str(home / "handbook")}},
        "speech": {"transcribe": speech.config()["transcribe"]},
        "channels": channels | {"web": unlimited},
        "api": {"clients": {"bench": {"token": TOKEN, "channels": ["telegram"], "hook": hook}}},
        "server": {"admin_token": ADMIN_TOKEN},
    }
    site = Site(home, config)
    site.env |= tls.env
    stack.push_async_callback(site.kill)
    await site.start()
    await indexed(home / "data", 100)
    http = await stack.enter_async_context(aiohttp.ClientSession(raise_for_status=True))
    return Trial(site, model, tls, http, tries), tls, dict(zip(PLATFORMS, platforms, strict=True))


def _on_each_platform(trial, name, platform):
    _, newcomer_trips, group_trips, file_trips = PLATFORMS[name]
    report = samples.pdf(3)
    yield "a newcomer's question", newcomer_trips * ROUND_TRIP_S, partial(trial.ask_as_newcomer, platform)
    yield "a question", ROUND_TRIP_S, partial(trial.ask, platform)
    yield "a question of 1,900 characters", ROUND_TRIP_S, partial(trial.ask, platform, "Why not? " * 211)
    yield "a question in a group", group_trips * ROUND_TRIP_S, partial(trial.ask, platform, chat=3, group=True)
    yield "a command", ROUND_TRIP_S, partial(trial.command, platform, "status")
    yield "a 3-page PDF", file_trips * ROUND_TRIP_S + reading_s(report), partial(trial.send_file, platform, report)


def _on_one_platform(trial, telegram):
    """What does not depend on the platform."""
    for call in TOOLS:
        # The chat shows that a tool runs, and the answer waits for that write.
        yield f"Telegram: a call of {call[0]}", 2 * ROUND_TRIP_S, partial(trial.ask, telegram, call=call)
    for name in COMMANDS:
        yield f"Telegram: /{name}", ROUND_TRIP_S, partial(trial.command, telegram, name)
    for name, make, sizes in FILES:
        for size in sizes:
            file = make(size)
            limit_s = 3 * ROUND_TRIP_S + reading_s(file)
            yield f"Telegram: {name.format(size)}", limit_s, partial(trial.send_file, telegram, file)
    for kilobytes in (10, 1000):
        file = "note.ogg", "audio/ogg", OGG + bytes(1000 * kilobytes)
        yield f"Telegram: a recording of {kilobytes:,} KB", 3 * ROUND_TRIP_S, partial(trial.send_file, telegram, file)
    for size in (10, 10_000):
        text = ("Why not? " * size)[:size]
        yield f"Web chat: a question of {size:,} characters", ROUND_TRIP_S, partial(trial.ask_in_browser, text)
        for key in ("text", "prompt", "hook"):
            yield f"API: a {key} of {size:,} characters", ROUND_TRIP_S, partial(trial.post, telegram, key, text)
    for pages in (1, 30):
        name, media_type, content = file = samples.pdf(pages)
        ask = partial(trial.ask_in_browser, "Read it.", [upload(name, content, media_type)])
        yield f"Web chat: a {pages}-page PDF", ROUND_TRIP_S + reading_s(file), ask
    for page in PAGES:
        yield f"Page: /{page}", ROUND_TRIP_S, partial(trial.open, page)


async def measure(quick):
    async with AsyncExitStack() as stack:
        trial, tls, platforms = await _start(stack, tries=1 if quick else 3)
        for name, platform in platforms.items():
            await trial.ask(platform)
            for what, limit_s, ask in _on_each_platform(trial, name, platform):
                yield await trial.figure(f"{name}: {what}", limit_s, ask)
        for what, limit_s, ask in _on_one_platform(trial, platforms["Telegram"]):
            yield await trial.figure(what, limit_s, ask)
        for platform in platforms.values():
            await trial.ask(platform)
        await asyncio.sleep(1 if quick else IDLE_S)
        connections = tls.connections
        for platform in platforms.values():
            await trial.ask(platform)
        yield Figure("New connections for a question on each, after a pause", tls.connections - connections, at_most=0)
