"""Large inputs at their limits and past them, under a memory cap.

On Linux the kernel holds the daemon's data to the cap, and the workers' to their part of it. It does not add them up,
so the figures are the resident memory of all the processes together, which is read every 20 ms.
"""

import asyncio
import base64
import itertools
import json
import re
import resource
import tempfile
import threading
import zipfile
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path

import psutil
from PIL import Image
from reportlab.pdfgen.canvas import Canvas

from gateway.byte_budget import MB, TOTAL_BYTES
from gateway.http.api import limits
from gateway.inbox.lanes import MAX_WAITING_OF_AUTHOR
from gateway.notices import QUEUE_FULL
from gateway.tools.files import MAX_FILE_BYTES
from providers.builder import MAX_REPLY_CHARS
from providers.http.framing import MAX_PAYLOAD_BYTES
from tests.bench import more_limits
from tests.bench.figures import Figure
from tests.daemon import Daemon, merged, until
from tests.fakes import mcp_server
from tests.fakes.model import Answer, FakeModel
from tests.fakes.platform import Place
from tests.fakes.telegram import FakeTelegram
from tests.gateway.api.caller import Caller, clients

ANSWER = "answered"
WAIT_S = 120
WORKERS = {"gateway.readers.parser", "gateway.knowledge.writer"}


class Trial:
    """Each method gives how many of its inputs did not end as they should."""

    wait_s = WAIT_S

    def __init__(self, daemon, platform, model):
        self.daemon = daemon
        self.model = model
        self.platform = platform
        self.caller = Caller(daemon, platform)
        self._is_down = False
        self._beside = []
        self._chats = itertools.count(7_100_000)

    async def start(self):
        await self.daemon.start(self.platform)
        if hasattr(resource, "prlimit"):
            cap = TOTAL_BYTES, TOTAL_BYTES
            resource.prlimit(self.daemon.process.pid, resource.RLIMIT_DATA, cap)

    async def files(self, name, content, expected, *, people=1):
        async def send(chat):
            await self.platform.say("read", Place(chat), user=chat, file=(name, "application/octet-stream", content))
            await until(
                lambda: any(not (each.open or each.buttons) for each in self.platform.messages(Place(chat))), WAIT_S
            )
            return expected not in self.platform.text(Place(chat))

        return sum(await asyncio.gather(*(send(next(self._chats)) for _ in range(people))))

    async def bodies(self, path, body, expected, *, times=1):
        data = body if isinstance(body, bytes) else json.dumps(body, ensure_ascii=False).encode()
        answers = await asyncio.gather(*(self.caller.call("POST", path, data=BytesIO(data)) for _ in range(times)))
        if not self._is_down:
            await asyncio.gather(*(self.caller.outcome(answer["id"]) for status, answer in answers if status == 202))
        return sum(status != expected for status, _ in answers)

    async def message(self, expected, *, times=1, **fields):
        return await self.bodies(
            "messages", {"channel": "bot", "chat": next(self._chats)} | fields, expected, times=times
        )

    async def reply(self, deltas, *, fails):
        """The model answers with these. A reply that is too long for the chat ends with a file."""
        self.model.respond = lambda body: Answer(deltas, delay_s=0)
        try:
            failures = self.daemon.log.count("the model failed")
            wrong = await self.message(202, prompt="write")
            return wrong + ((self.daemon.log.count("the model failed") > failures) != fails)
        finally:
            self.model.respond = lambda body: Answer([ANSWER])

    async def tool(self, tool, expected, *, people=1, times=1, last=None, **arguments):
        """In each reply the model makes the call so many `times`. One of those results is to say `last` instead."""
        results = []

        def respond(body):
            if not str(body["messages"][1]["content"]).endswith("go"):
                return Answer([ANSWER])
            results.extend(found := [each["content"] for each in body["messages"] if each["role"] == "tool"])
            return Answer([ANSWER]) if found else Answer(calls=[(tool, arguments)] * times, delay_s=0)

        async def ask(chat):
            await self.platform.say("go", Place(chat), user=chat)
            await until(lambda: re.search(rf"reply finished.*\b{chat}\b", self.daemon.log), WAIT_S)

        self.model.respond = respond
        try:
            await asyncio.gather(*(ask(next(self._chats)) for _ in range(people)))
        finally:
            self.model.respond = lambda body: Answer([ANSWER])
        wanted = {expected: people * (times - 1), last: people} if last else {expected: people * times}
        return any(sum(text in result for result in results) != count for text, count in wanted.items())

    async def open_messages(self):
        text = "🙂" + "word " * (limits.MAX_TEXT_CHARS // 5 - 1)
        fields = {"channel": "bot", "text": text, "final": False}
        answers = [
            await self.caller.call("POST", "messages", fields | {"chat": next(self._chats)})
            for _ in range(limits.MAX_OPEN + 1)
        ]
        opened = [answer["id"] for status, answer in answers if status == 202]
        for id in opened:
            await self.caller.put(id, text=f"{text}more")
        for id in opened:
            await self.caller.put(id, text="closed", final=True)
        await asyncio.gather(*map(self.caller.delivered, opened))
        return [status for status, _ in answers] != [202] * limits.MAX_OPEN + [429]

    async def full_queue(self):
        """One person writes on while their first question is held up."""
        chat, gate = next(self._chats), asyncio.Event()
        self.model.respond = lambda body: Answer([gate, ANSWER])
        asked = len(self.model.requests)
        await self.platform.say("first", Place(chat), user=chat)
        await until(lambda: len(self.model.requests) > asked, WAIT_S)
        for _ in range(MAX_WAITING_OF_AUTHOR + 1):
            await self.platform.say("🙂" + "word " * 800, Place(chat), user=chat)
        await until(lambda: QUEUE_FULL in self.platform.text(Place(chat)), WAIT_S)
        gate.set()
        await until(lambda: self.platform.text(Place(chat)).count(ANSWER) == 2, WAIT_S)
        return str(self.model.requests[asked + 1]).count("word " * 799) != MAX_WAITING_OF_AUTHOR

    async def backlog(self, count):
        """Posts of the longest text wait while the platform is down. One emoji makes each take 1 MB."""
        self._is_down = True
        self.platform.fail("send", "502", times=10**9)
        text, wrong = "🙂" + "word " * (limits.MAX_TEXT_CHARS // 5 - 1), 0
        for n in range(count):
            wrong += await self.bodies("messages", {"channel": "bot", "chat": 1 + n % 10, "text": text}, 202)
        return wrong + (await self.message(429, text="one more") if count == limits.MAX_WAITING else 0)

    async def restart(self, waiting):
        await self.daemon.kill()
        await self.start()
        return await self.message(429 if waiting == limits.MAX_WAITING else 202, text="one more")

    @contextmanager
    def beside(self, pid):
        """Counts another process as the daemon's."""
        self._beside = [psutil.Process(pid)]
        yield
        self._beside = []

    @contextmanager
    def watching(self):
        """Gives a list of samples, which grows until the block ends."""
        samples, done = [], threading.Event()

        def watch():
            while not samples or not done.wait(0.02):
                with suppress(psutil.Error):
                    daemon = psutil.Process(self.daemon.process.pid)
                    # A child that has not yet started its program shows the daemon's memory as its own.
                    workers = [each for each in daemon.children() if WORKERS.intersection(each.cmdline())]
                    samples.append(sum(each.memory_info().rss for each in (daemon, *workers, *self._beside)))

        (thread := threading.Thread(target=watch)).start()
        try:
            yield samples
        finally:
            done.set()
            thread.join()


def png(edge):
    Image.new("RGBA", (edge, edge), "teal").save(buffer := BytesIO(), "PNG", compress_level=1)
    return buffer.getvalue()


def pdf(pages):
    canvas = Canvas(buffer := BytesIO())
    for _ in range(pages):
        canvas.drawString(72, 720, "page")
        canvas.showPage()
    canvas.save()
    return buffer.getvalue()


def word_file(unpacked_mb):
    with zipfile.ZipFile(buffer := BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("[Content_Types].xml", "<Types/>")
        archive.writestr("word/document.xml", b" " * unpacked_mb * MB)
    return buffer.getvalue()


def upload(size):
    return [{"name": "a.bin", "content": base64.b64encode(bytes(size)).decode()}]


async def together(*attempts):
    return sum(await asyncio.gather(*attempts))


def inputs(trial, pages, waiting):
    files, message, bodies, hook = trial.files, trial.message, trial.bodies, "hooks/ci"
    alerts = [{"status": "firing", "labels": {"job": "node", "instance": f"host{n}"}} for n in range(50_000)]
    longest = ["word " * 1999 + "end\n\n"] * (MAX_REPLY_CHARS // 10_000)
    return {
        "100 waiting messages of one person, and one more": trial.full_queue,
        "a model's reply of 2 million characters": lambda: trial.reply(longest, fails=False),
        "a model's reply of one character more": lambda: trial.reply([*longest, "."], fails=True),
        "a model's event of over 8 MiB": lambda: trial.reply(["x" * MAX_PAYLOAD_BYTES], fails=True),
        "20 open messages of the longest text, and one more": trial.open_messages,
        "two PNG files of 52 megapixels": lambda: files("a.png", png(7200), ANSWER, people=2),
        "a PNG file of 53 megapixels": lambda: files("a.png", png(7300), "52 megapixels"),
        "ten text files of 10 MB": lambda: files("a.txt", b"some words" * MB, ANSWER, people=10),
        "a text file of one byte more": lambda: files("a.txt", b"some words" * MB + b".", "10 MB"),
        "a PDF of 1,000 pages": lambda: files("a.pdf", pdf(1000), ANSWER),
        "a PDF of 1,001 pages": lambda: files("a.pdf", pdf(1001), "1,001"),
        "a Word file that unpacks to 201 MB": lambda: files("a.docx", word_file(201), "too large"),
        "a text of 250,001 characters": lambda: message(400, text="x" * (limits.MAX_TEXT_CHARS + 1)),
        "a text of 16.9 MB with an emoji": lambda: message(400, text="🙂" + "x" * 16_900_000),
        "a body of one byte over 17 MB": lambda: bodies("messages", bytes(limits.MAX_POST_BYTES + 1), 413),
        "a body of 1.2 million unknown keys": lambda: bodies("messages", dict.fromkeys(range(1_200_000), 0), 400),
        "five hooks of 50,000 alerts": lambda: bodies(hook, {"title": "down", "alerts": alerts}, 202, times=5),
        "ten hooks of 400,000 values": lambda: bodies(hook, {"title": "a", "all": [{}] * 199_990}, 202, times=10),
        "ten hooks of more values": lambda: bodies(hook, {"title": "a", "all": [{}] * 990_000}, 400, times=10),
        "ten posts with 10 MB of files": lambda: message(202, text="🙂", files=upload(limits.MAX_FILE_BYTES), times=10),
        "a post with one byte more": lambda: message(413, files=upload(limits.MAX_FILE_BYTES + 1)),
        "the largest images, posts and hooks at once": lambda: together(
            files("a.png", png(7200), ANSWER, people=4),
            message(202, text="🙂", files=upload(limits.MAX_FILE_BYTES), times=5),
            bodies(hook, {"title": "down", "alerts": alerts}, 202, times=5),
        ),
        **more_limits.inputs(trial, pages),
        "the largest images and files of a Python tool at once": lambda: together(
            files("a.png", png(7200), ANSWER, people=2),
            trial.tool("make", more_limits.ATTACHED, size=MAX_FILE_BYTES, people=2),
        ),
        f"{waiting:,} waiting posts of 250,000 characters": lambda: trial.backlog(waiting),
        "a restart with those posts": lambda: trial.restart(waiting),
    }


async def measure(quick):
    mcp = mcp_server.serving(lambda address: mcp_server.build().streamable_http_app())
    async with FakeModel() as model, FakeTelegram() as platform, more_limits.Pages() as pages, mcp as mcp_url:
        model.respond = lambda body: Answer([ANSWER])
        platform.metered = False
        client = {"messages_per_minute": 10_000, "hook": {"channel": "bot", "chat": "99", "text": "{{ title }}"}}
        config = {
            "providers": {"main": model.config()},
            "agents": {"default": {"provider": "main"}},
            "channels": {
                "bot": platform.config()
                | {"allow_from": ["*"], "rate_limit": 1000, "limits": {"user_messages_per_minute": 1000}}
            },
            "api": clients(client),
        }
        with tempfile.TemporaryDirectory(prefix="draftwire-bench-") as home:
            config = merged(config, more_limits.prepare(Path(home), mcp_url))
            trial = Trial(
                Daemon(Path(home), config | {"storage": {"url": f"sqlite:///{home}/draftwire.db"}}), platform, model
            )
            await trial.start()
            try:
                wrong = []
                for name, attempt in inputs(trial, pages, 50 if quick else limits.MAX_WAITING).items():
                    with trial.watching() as samples:
                        wrong += [name] * await attempt()
                    yield Figure(name, max(samples) / MB, "MB", TOTAL_BYTES / MB)
                yield Figure("inputs that did not end as documented", len(wrong), at_most=0, note=", ".join(set(wrong)))
                yield Figure("internal errors", trial.daemon.log.count("internal error"), at_most=0)
            finally:
                await trial.daemon.kill()
