"""The capped daemon of the `limits` benchmark, and the ways to give it an input."""

import asyncio
import itertools
import json
import resource
import threading
import time
from contextlib import contextmanager, suppress
from io import BytesIO
from typing import NamedTuple

import psutil

from gateway.byte_budget import TOTAL_BYTES
from tests.daemon import until
from tests.fakes.model import Answer
from tests.fakes.platform import Place
from tests.gateway.api.caller import Caller
from tests.outcomes import stored_rows

ANSWER = "answered"
WAIT_S = 400
WORKERS = {"gateway.readers.parser", "gateway.knowledge.writer"}


class Seen(NamedTuple):
    shown: str
    files: list[bytes]
    asked: str
    """The model's latest request, other than for a summary."""


class Trial:
    def __init__(self, daemon, platform, model, cgroup):
        self.daemon = daemon
        self.cgroup = cgroup
        daemon.launcher = cgroup.launcher if cgroup else ()
        self.model = model
        self.platform = platform
        self.caller = Caller(daemon, platform)
        self.is_down = False
        self._beside = []
        self.chats = itertools.count(7_100_000)
        self.servers = {}
        """What each part of the benchmark has started for its inputs."""
        self.forget()

    async def start(self):
        await self.daemon.start(self.platform)
        if not self.cgroup and hasattr(resource, "prlimit"):
            cap = TOTAL_BYTES, TOTAL_BYTES
            resource.prlimit(self.daemon.process.pid, resource.RLIMIT_DATA, cap)

    async def restart(self, config):
        await self.daemon.kill()
        self.daemon.config = {}
        self.daemon.configure(config)
        await self.start()

    def forget(self):
        """Drops the fakes' records, which would grow to gigabytes."""
        for records in (self.model.requests, self.platform.calls, self.platform.frames, self.platform.screen):
            records.clear()
        self._began_at, self._read_at, self._answered = time.time(), 0, {}
        self.answers = {}
        """What the model says to a question that has this word."""
        self.model.respond = self._respond

    def _respond(self, body):
        question = str(body["messages"][-1]["content"])
        return next((answer for word, answer in self.answers.items() if word in question), Answer([ANSWER]))

    async def ask(self, text="read", chat=None, **options):
        """Somebody asks in a private chat, by default a new one. Gives what is `Seen` once the reply has ended."""
        chat, asked_at = chat or next(self.chats), time.time()
        await self.platform.say(text, Place(chat), user=chat, **options)
        await until(lambda: self._latest_answered().get(str(chat), 0) >= asked_at, WAIT_S)
        return self.seen(chat)

    def _latest_answered(self):
        """By chat, when its latest question came whose reply has ended. Hundreds who wait share one reading."""
        assert self.daemon.process.returncode is None, "the daemon has ended"
        if time.monotonic() - self._read_at > 0.05:
            recent = f"answered_at IS NOT NULL AND outcome != 'merged' AND received_at > {self._began_at}"
            rows = stored_rows(self.daemon, f"SELECT chat, max(received_at) FROM outcomes WHERE {recent} GROUP BY chat")
            self._answered, self._read_at = dict(map(tuple, rows)), time.monotonic()
        return self._answered

    def seen(self, chat):
        files = [each.file[2] for each in self.platform.messages(Place(chat)) if each.file]
        questions = [each for each in self.model.requests if "tools" in each]
        return Seen(self.platform.text(Place(chat)), files, str(questions[-1:]))

    async def bodies(self, path, body, expected, *, times=1):
        data = body if isinstance(body, bytes) else json.dumps(body, ensure_ascii=False).encode()
        answers = await asyncio.gather(*(self.caller.call("POST", path, data=BytesIO(data)) for _ in range(times)))
        if not self.is_down:
            await asyncio.gather(*(self.caller.outcome(answer["id"]) for status, answer in answers if status == 202))
        return sum(status != expected for status, _ in answers)

    async def message(self, expected, *, times=1, **fields):
        return await self.bodies(
            "messages", {"channel": "bot", "chat": next(self.chats)} | fields, expected, times=times
        )

    async def tool(self, tool, expected, *, people=1, times=1, last=None, **arguments):
        """In each reply the model makes the call so many `times`. One of those results is to say `last` instead."""
        results = []

        def respond(body):
            if not str(body["messages"][1]["content"]).endswith("go"):
                return self._respond(body)
            results.extend(found := [each["content"] for each in body["messages"] if each["role"] == "tool"])
            return Answer([ANSWER]) if found else Answer(calls=[(tool, arguments)] * times, delay_s=0)

        self.model.respond = respond
        await asyncio.gather(*(self.ask("go") for _ in range(people)))
        wanted = {expected: people * (times - 1), last: people} if last else {expected: people * times}
        return any(sum(text in result for result in results) != count for text, count in wanted.items())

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


async def together(*attempts):
    return sum(await asyncio.gather(*attempts))
