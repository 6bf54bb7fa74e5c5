"""Sets the stage, keeps the people and the clients busy, kills the daemon, and calls the judge."""

import asyncio
import gc
import random
import time
from collections import Counter
from contextlib import AsyncExitStack
from functools import partial

from gateway.store.database import create_database
from tests.bench.chaos.author import MAX_SCHEDULE_DELAY_S, TOOLS, Author
from tests.bench.chaos.client import Client, address
from tests.bench.chaos.errands import Errands
from tests.bench.chaos.judge import Judge
from tests.bench.chaos.memory import MemoryWatch
from tests.bench.chaos.people import People
from tests.bench.chaos.report import Report
from tests.bench.chaos.witness import Witness, wait_for
from tests.conftest import fake_platform
from tests.daemon import Daemon
from tests.fakes.model import FakeModel
from tests.fakes.platform import Place
from tests.gateway.api.caller import TOKEN, Caller

BOTS = {
    "telegram": {},
    "telegram_drafts": {"native_drafts": True},
    "discord": {},
    "slack": {},
    "matrix": {},
    "matrix_paragraphs": {"stream_mode": "multi_message", "multi_message_delay_ms": 50},
    "teams": {},
}
PRIVATE_CHATS = (Place(1), Place(3), Place(4))
THREADS = (Place(2, group=True, thread=7), Place(2, group=True, thread=8))
PLACES = (*PRIVATE_CHATS, *THREADS)
ASKERS = [(place, 1) for place in PRIVATE_CHATS] + [(place, user) for place in THREADS for user in (1, 2, 3)]
CLIENTS_PER_BOT = 2
FAULT_RATE = 0.1
FAULTS = ("502", "reset", "lost", "429:1")
SHORT_LIFE_S, LONG_LIFE_S = 1.2, 3.0
"""The mean time from the first call of the model to the kill."""
CAP_MB = 512
TOOL = '''
import asyncio

async def note(errand: int) -> str:
    """Has an effect that must not happen twice."""
    with open("notes", "a") as notes:
        notes.write(f"{errand}\\n")
    await asyncio.sleep(0.2)
    return f"noted {errand}"
'''
UNFINISHED = "SELECT count(job) FROM inbox"


class Chaos:
    def __init__(self, home, store_url, replies, kills, seed, cap_mb=CAP_MB):
        self.home, self.store_url, self.replies, self.kills, self.cap_mb = home, store_url, replies, kills, cap_mb
        self.dice, self.errands = random.Random(seed), Errands()
        self.author = Author(self.errands, self.dice)
        self.witnesses, self.every_minute, self.killed_at = {}, {}, []

    @property
    def enough(self):
        return len(self.author.replies) >= self.replies and len(self.killed_at) >= self.kills

    @property
    def platforms(self):
        return [witness.platform for witness in self.witnesses.values()]

    async def run(self):
        began_at = time.monotonic()
        async with AsyncExitStack() as stack:
            stack.callback(gc.unfreeze)
            model = await self._set_stage(stack)
            daemon = Daemon(self.home, self._config(model), warm=True)
            memory = MemoryWatch(daemon, self.cap_mb)
            await daemon.start(*self.platforms)
            stack.push_async_callback(daemon.kill)
            stack.callback(asyncio.create_task(memory.run()).cancel)
            first_minute = await self._play(daemon, memory)
            minutes = range(first_minute, await self._settle(first_minute) + 1)
            assert daemon.process.returncode is None, daemon.log[-3000:]
            memory.sample()
        report = self._verdict(minutes)
        report.violations["errors of our own"] = daemon.log.count("Traceback")
        report.violations[f"processes past {self.cap_mb} MB"] = len(memory.over_cap)
        report.totals |= {
            "model streams cut by a kill": model.hung_up,
            "peak MB, with child processes": round(memory.peak_mb),
            "seconds": round(time.monotonic() - began_at),
        }
        if report.violations.total():
            self._keep_calls()
        return report

    async def _set_stage(self, stack):
        model = await stack.enter_async_context(FakeModel())

        def respond(body):
            # Ten thousand histories would fill the memory.
            model.requests[-1] = None
            return self.author.respond(body)

        model.respond = respond
        for number, bot in enumerate(BOTS):
            platform = await stack.enter_async_context(fake_platform(bot.partition("_")[0], bot=4242 + number))
            platform.metered, platform.latency_s = False, 0.005
            self.witnesses[bot] = Witness(platform, self.killed_at)
            self.every_minute[bot] = self.errands.add("every minute", bot, PLACES[0], complete=True)
            self.errands.write(self.every_minute[bot], 1)
        (self.home / "tool.py").write_text(TOOL)
        (self.home / "notes").touch()
        return model

    def _config(self, model):
        quick = {"allow_from": ["*"], "rate_limit": False, "draft_update_interval_ms": 150, "context_messages": 0}
        quick["limits"] = {"user_messages_per_minute": 10**6, "user_tokens_per_day": 10**12, "tokens_per_day": 10**12}
        quick["limits"]["concurrent_runs_per_user"] = len(PLACES) * 10
        quick["approvers"] = "asker"
        agent = {"provider": "main", "tools": list(TOOLS.values()), "tool_policy": {"guarded_note": "ask"}}
        schedules = {
            bot: {"cron": "* * * * *", "channel": bot, "text": " ".join(errand.words)}
            | address(self.witnesses[bot].platform, errand.place)
            for bot, errand in self.every_minute.items()
        }
        return {
            "providers": {"main": model.config()},
            "agents": {"default": agent | {"history_tokens": 8000}},
            "tools": {"python": {"note": "tool.py:note", "guarded_note": "tool.py:note"}},
            "channels": {bot: self.witnesses[bot].platform.config() | quick | BOTS[bot] for bot in BOTS},
            "api": {"clients": {"chaos": {"token": TOKEN, "channels": list(BOTS), "messages_per_minute": 10**6}}},
            "schedules": schedules,
            "storage": {"url": self.store_url},
            # With a kill every few seconds, the default would set innocent messages aside.
            "recovery": {"max_attempts": 1000},
        }

    async def _play(self, daemon, memory):
        """Gives the first minute in which the schedules were sure to be in force."""
        greetings, habits = [], []
        for bot, witness in self.witnesses.items():
            people = People(self.errands, bot, witness, self.dice)
            client = Client(self.errands, bot, witness, self.dice, Caller(daemon))
            greetings += [people.ask("question", place, 1) for place in PLACES]
            habits += [partial(people.ask_anything, *asker) for asker in ASKERS]
            habits += [partial(client.post_anything, PLACES)] * CLIENTS_PER_BOT
        # Discord and Slack can be asked only for what a known conversation missed.
        await asyncio.gather(*greetings)
        first_minute = _minute() + 1
        for platform in self.platforms:
            platform.fault = lambda call: self.dice.choice(FAULTS) if self.dice.random() < FAULT_RATE else None
        async with asyncio.TaskGroup() as group:
            group.create_task(self._keep_killing(daemon, memory))
            for habit in habits:
                group.create_task(self._repeat(habit))
        return first_minute

    async def _repeat(self, habit):
        while not self.enough:
            await asyncio.sleep(self.dice.uniform(0, 1.5))
            await habit()

    async def _keep_killing(self, daemon, memory):
        while True:
            # A collection that went through all the records so far would stall the fakes, and blur their times.
            gc.collect()
            gc.freeze()
            calls = self.author.calls
            # The other kills fall while it starts and recovers.
            if self.dice.random() < 0.9:
                assert await wait_for(lambda calls=calls: self.author.calls > calls or self.enough), "it has stalled"
            # Both counts are to be reached at about the same time, whatever the machine's speed.
            lacks_kills = len(self.killed_at) * self.replies < len(self.author.replies) * self.kills
            await asyncio.sleep(self.dice.expovariate(1 / (SHORT_LIFE_S if lacks_kills else LONG_LIFE_S)))
            if self.enough:
                return
            assert daemon.process.returncode is None, daemon.log[-3000:]
            memory.sample()
            await self._kill(daemon)
            await daemon.start()

    async def _kill(self, daemon):
        self.killed_at.append(time.monotonic())
        self._note_absence()
        await daemon.kill()
        # A connection that it was just making may have reached a platform since.
        self._note_absence()

    def _note_absence(self):
        for platform in self.platforms:
            platform.connected.clear()

    async def _settle(self, first_minute):
        """Gives the minute in which all was done. The store only says when to stop waiting, and judges nothing."""

        def has_fired(bot, minute):
            witness, clock = self.witnesses[bot], time.time() - time.monotonic()
            posts = witness.holding(self.every_minute[bot].words[0])
            return any(witness.writes[shown.id][0].at + clock >= minute * 60 for shown in posts)

        async def idle():
            if (minute := _minute()) >= first_minute and not all(has_fired(bot, minute) for bot in BOTS):
                return False
            unfinished = await database.run(lambda db: db.exec_driver_sql(UNFINISHED).scalar())
            return not unfinished and _minute() == minute and time.time() % 60 < 59

        # Nobody waits for a schedule whose making was interrupted.
        await asyncio.sleep(MAX_SCHEDULE_DELAY_S)
        database = create_database(self.store_url)
        await wait_for(idle)
        await wait_for(lambda: not self.witnesses["teams"].platform.open_offers())
        await database.close()
        return _minute()

    def _verdict(self, minutes):
        report, errands = Report(), self.errands.by_number.values()
        tool_runs, missed_edits = Counter(map(int, (self.home / "notes").read_text().split())), 0
        for bot, witness in self.witnesses.items():
            judge = Judge(witness, self.errands, tool_runs)
            judge.judge([errand for errand in errands if errand.bot == bot], minutes)
            report.add(bot, witness.platform.type, judge)
            missed_edits += judge.missed_edits
        report.kinds.update(errand.kind for errand in errands if not errand.optional)
        report.kinds["every minute"] *= len(minutes)
        calls = [call for platform in self.platforms for call in platform.calls]
        decisions = Counter(errand.decision for errand in errands)
        report.totals = {
            "replies": len(self.author.replies),
            "kills": len(self.killed_at),
            "asked while another in the chat waited": sum(errand.in_company for errand in errands),
            "files sent to the bot": sum(len(errand.files_in) for errand in errands),
            "files sent by the bot": sum(len(errand.files_out) for errand in errands),
            "edits that Discord or Slack did not keep": missed_edits,
            "requests approved": decisions["Approve"],
            "requests denied": decisions["Deny"],
            "tool runs": tool_runs.total(),
            "summaries": self.author.summaries,
            "platform calls": len(calls),
            "platform faults": sum(call.outcome in FAULTS for call in calls),
            "model streams broken": len(self.author.broken),
        }
        return report

    def _keep_calls(self):
        """Writes the calls and the kills in one order, to trace a violation by."""
        lines = [(at, "killed") for at in self.killed_at]
        for bot, witness in self.witnesses.items():
            lines += [(c.at, f"{bot} {c.op} {c.outcome} {c.place} {c.args!s:.600}") for c in witness.platform.calls]
        (self.home / "calls").write_text("".join(f"{at:.2f} {line}\n" for at, line in sorted(lines)))


def _minute():
    return int(time.time()) // 60
