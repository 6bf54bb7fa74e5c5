"""Kills the real process at random while platforms and the model fail, then judges what the chats show.

The seed fixes the answers and the odds. Where a kill or a fault lands also depends on the machine's timing.
"""

import argparse
import asyncio
import itertools
import random
import re
import shutil
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from gateway.store.database import create_database
from tests.bench.witness import Witness
from tests.conftest import fake_platform
from tests.daemon import Daemon, until
from tests.fakes.model import Answer, FakeModel, prose, words
from tests.fakes.platform import Place
from tests.real.postgres import Postgres

BOTS = {
    "telegram": {},
    "telegram_drafts": {"native_drafts": True},
    "discord": {},
    "slack": {},
    "matrix": {},
    "matrix_paragraphs": {"stream_mode": "multi_message", "multi_message_delay_ms": 50},
}
PLACES = (Place(1), Place(3), Place(2, group=True, thread=7), Place(2, group=True, thread=8))
FAULT_RATE = 0.1
FAULTS = ("502", "reset", "lost", "429:1")
PATIENCE_S = 120
TOOL = '''
import asyncio

async def note(job: int) -> str:
    """Has an effect that must not happen twice."""
    with open("notes", "a") as notes:
        notes.write(f"{job}\\n")
    await asyncio.sleep(0.2)
    return f"noted {job}"
'''
UNFINISHED = "SELECT count(job) FROM inbox"
VIOLATIONS = ("unanswered", "text lost or out of order", "tools run twice", "drafts left open", "other duplicates")


class Author:
    """The model. Each attempt at an answer has its own words and length, so that a stale one shows."""

    def __init__(self, seed):
        self.seed, self.broken = seed, set()
        self.expected = defaultdict(dict)
        """By job, the words of the latest attempt before its tool and after."""
        self.job_of = {}
        self.replies = set()
        """Each by its first job: messages that wait together get one reply."""
        self._attempts = itertools.count(1)

    def respond(self, body):
        question = next(message for message in reversed(body["messages"]) if message["role"] == "user")
        jobs = [int(job) for job in re.findall(r"job(\d+)", str(question["content"]))]
        self.replies.add(jobs[0])
        with_tool = [job for job in jobs if job % 4 == 0 and body["messages"][-1] is question]
        stage, deltas = "before" if with_tool else "after", []
        for job in with_tool or jobs:
            self.job_of[attempt := next(self._attempts)] = job
            dice = random.Random(f"{self.seed}/{attempt}")
            long = not with_tool and dice.random() < 0.08
            text = prose(20 * (dice.randint(20, 35) if long else dice.randint(1, 4)), attempt)
            self.expected[job][stage] = words(text)
            deltas += ["".join(text[start : start + 4]) for start in range(0, len(text), 4)]
        if dice.random() < 0.15 and jobs[0] not in self.broken:
            self.broken.add(jobs[0])
            return Answer(deltas[: len(deltas) // 2], finish=None, delay_s=0.02, status=dice.choice((200, 200, 500)))
        return Answer(deltas, [("note", {"job": job}) for job in with_tool], delay_s=0.02)

    def words_of(self, job):
        return self.expected[job].get("before", []) + self.expected[job].get("after", [])

    def said(self, job, text):
        return [word for word in words(text) if self.job_of[int(word[1:].partition("w")[0])] == job]


class Chaos:
    def __init__(self, home, store_url, replies, kills, seed):
        self.home, self.store_url, self.replies, self.kills = home, store_url, replies, kills
        self.dice, self.author = random.Random(seed), Author(seed)
        self.witnesses, self.asked, self.killed_at = {}, {}, []

    @property
    def enough(self):
        return len(self.author.replies) >= self.replies and len(self.killed_at) >= self.kills

    async def run(self):
        async with AsyncExitStack() as stack:
            model = await stack.enter_async_context(FakeModel())
            model.respond = self.author.respond
            for number, name in enumerate(BOTS):
                platform = await stack.enter_async_context(fake_platform(name.partition("_")[0], bot=4242 + number))
                platform.metered, platform.latency_s = False, 0.005
                self.witnesses[name] = Witness(platform, self.killed_at)
            daemon = Daemon(self.home, self._config(model), warm=True)
            (self.home / "tool.py").write_text(TOOL)
            (self.home / "notes").touch()
            platforms = [witness.platform for witness in self.witnesses.values()]
            stack.push_async_callback(daemon.kill)
            await daemon.start(*platforms)
            chats = list(itertools.product(BOTS, PLACES))
            # Discord and Slack can be asked only for what a known conversation missed.
            await asyncio.gather(*[self._answered(await self._ask(*chat)) for chat in chats])
            for platform in platforms:
                platform.fault = lambda call: self.dice.choice(FAULTS) if self.dice.random() < FAULT_RATE else None
            await asyncio.gather(self._kill(daemon, model), *(self._converse(*chat) for chat in chats))
            await self._settle()
            assert daemon.process.returncode is None, daemon.log[-3000:]
            calls = [call for platform in platforms for call in platform.calls]
            return self._verdict() | {
                "errors of our own": daemon.log.count("Traceback"),
                "messages": len(self.asked),
                "replies": len(self.author.replies),
                "kills": len(self.killed_at),
                "model streams cut by a kill": model.hung_up,
                "model streams broken": len(self.author.broken),
                "platform calls": len(calls),
                "platform faults": sum(call.outcome in FAULTS for call in calls),
            }

    def _config(self, model):
        quick = {"allow_from": ["*"], "rate_limit": False, "draft_update_interval_ms": 150, "context_messages": 0}
        quick["limits"] = {"user_messages_per_minute": 10**6}
        return {
            "providers": {"main": model.config()},
            "agents": {"default": {"provider": "main", "tools": ["note"], "history_tokens": 10**9}},
            "tools": {"python": {"note": "tool.py:note"}},
            "channels": {name: self.witnesses[name].platform.config() | quick | BOTS[name] for name in BOTS},
            "storage": {"url": self.store_url},
            # With a kill every few seconds, the default would set innocent messages aside.
            "recovery": {"max_attempts": 1000},
        }

    async def _kill(self, daemon, model):
        while True:
            asked = len(model.requests)
            # The other kills fall while it starts and recovers.
            if self.dice.random() < 0.9:
                await until(lambda asked=asked: len(model.requests) > asked or self.enough, PATIENCE_S)
            await asyncio.sleep(self.dice.uniform(0, 2.5))
            if self.enough:
                return
            assert daemon.process.returncode is None, daemon.log[-3000:]
            await daemon.kill()
            self.killed_at.append(time.monotonic())
            await daemon.start()

    async def _converse(self, bot, place):
        while not self.enough:
            await asyncio.sleep(self.dice.uniform(0, 1.5))
            for job in [await self._ask(bot, place) for _ in range(1 + (self.dice.random() < 0.15))]:
                await self._answered(job)

    async def _ask(self, bot, place):
        self.asked[job := len(self.asked) + 1] = self.witnesses[bot], place
        await self.witnesses[bot].platform.say(f"job{job}", place)
        return job

    async def _answered(self, job):
        (witness, place), deadline = self.asked[job], time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline:
            if (answer := self.author.expected[job].get("after")) and answer[-1] in witness.platform.text(place):
                return
            await asyncio.sleep(0.2)

    async def _settle(self):
        async def idle():
            return not await database.run(lambda db: db.exec_driver_sql(UNFINISHED).scalar())

        database = create_database(self.store_url)
        with suppress(AssertionError):  # The verdict then names what is unfinished.
            await until(idle, PATIENCE_S)
        await database.close()

    def _verdict(self):
        runs, found = Counter((self.home / "notes").read_text().split()), Counter()
        for job, (witness, place) in self.asked.items():
            fault = witness.judge(place, self.author.words_of(job), lambda text, job=job: self.author.said(job, text))
            if fault:
                found[fault] += 1
                print(f"job {job} on {witness.platform.type}, {place}: {fault}")
        for witness in self.witnesses.values():
            found.update(witness.leftovers())
        found["tools run twice"] = sum(count > 1 for count in runs.values())
        excused = Counter(why for witness in self.witnesses.values() for why in witness.excused.values())
        inside = {f"duplicates in the window: {why}": excused[why] for why in ("answer lost", "killed")}
        return {name: found[name] for name in VIOLATIONS} | inside | {"tool runs": runs.total()}


def violations(report):
    return {name: report[name] for name in (*VIOLATIONS, "errors of our own") if report[name]}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench.chaos", description=__doc__)
    parser.add_argument("--replies", type=int, default=1000, help="at least this many")
    parser.add_argument("--kills", type=int, default=50, help="at least this many")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--postgres", action="store_true", help="use a real PostgreSQL server in place of SQLite")
    options, home = parser.parse_args(), Path(tempfile.mkdtemp(prefix="draftwire-chaos-"))

    def run(url):
        return asyncio.run(Chaos(home, url, options.replies, options.kills, options.seed).run())

    if options.postgres:
        with Postgres() as server:
            report = run(server.create_database())
    else:
        report = run(f"sqlite:///{home}/store.db")
    for name, count in report.items():
        print(f"{name:<42}{count:>7,}")
    if violations(report):
        sys.exit(f"A guarantee was broken. The gateway's log is in {home}.")
    shutil.rmtree(home)


if __name__ == "__main__":
    main()
