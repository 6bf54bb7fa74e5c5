"""Sets the stage, keeps the people and the clients busy, kills the daemon, and calls the judge."""

import asyncio
import gc
import random
import time
from collections import Counter
from contextlib import AsyncExitStack
from functools import partial

from gateway.delivery import strays
from gateway.store.database import create_database
from tests.bench.chaos.author import MAX_SCHEDULE_DELAY_S, TOOLS, Author
from tests.bench.chaos.client import Client, address
from tests.bench.chaos.deployment import Deployment
from tests.bench.chaos.effects import Tracker, prepare_tools, read_effects
from tests.bench.chaos.errands import ON_CALL, Errands
from tests.bench.chaos.judge import Judge
from tests.bench.chaos.memory import MemoryWatch
from tests.bench.chaos.people import People
from tests.bench.chaos.report import Report
from tests.bench.chaos.witness import Witness, wait_for
from tests.conftest import fake_platform
from tests.fakes.mcp_server import serving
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
ASKERS = [(place, place.chat) for place in PRIVATE_CHATS] + [(place, user) for place in THREADS for user in (1, 2, 3)]
CLIENTS_PER_BOT = 2
FAULT_RATE = 0.1
FAULTS = ("502", "reset", "lost", "429:1")
SHORT_LIFE_S, LONG_LIFE_S = 1.2, 3.0
"""The mean time from the first call of the model to the kill."""
CAP_MB = 512
KILLS_PER_ROLLOUT = 10
PYTHON_TOOLS = ("note", "guarded_note", "restricted_note")
UNFINISHED = f"SELECT count(job) + (SELECT count(*) FROM channel_state WHERE key = '{strays.KEY}') FROM inbox"


class Chaos:
    def __init__(self, home, store_url, replies, kills, seed, cap_mb=CAP_MB):
        self.home, self.store_url, self.replies, self.kills, self.cap_mb = home, store_url, replies, kills, cap_mb
        self.dice, self.errands = random.Random(seed), Errands()
        self.author = Author(self.errands, self.dice)
        self.witnesses, self.every_minute, self.killed_at, self.rollouts = {}, {}, [], []
        self.tracker = Tracker()

    @property
    def enough(self):
        return len(self.author.replies) >= self.replies and self.daemon.kills >= self.kills

    @property
    def platforms(self):
        return [witness.platform for witness in self.witnesses.values()]

    async def run(self):
        began_at = time.monotonic()
        async with AsyncExitStack() as stack:
            stack.callback(gc.unfreeze)
            model = await self._set_stage(stack)
            daemon = self.daemon = Deployment(
                self.home, self._config(model), self.platforms, self.killed_at, self.rollouts
            )
            memory = MemoryWatch(daemon, self.cap_mb)
            await daemon.start(*self.platforms)
            stack.push_async_callback(daemon.close)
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
            self.witnesses[bot] = Witness(platform, self.killed_at, self.rollouts)
            self.every_minute[bot] = self.errands.add("every minute", bot, PLACES[0], complete=True)
            self.errands.write(self.every_minute[bot], 1)
        prepare_tools(self.home)
        await stack.enter_async_context(serving(self.tracker.app))
        return model

    def _config(self, model):
        quick = {"allow_from": ["*"], "rate_limit": False, "draft_update_interval_ms": 150, "context_messages": 0}
        quick["limits"] = {"user_messages_per_minute": 10**6, "user_tokens_per_day": 10**12, "tokens_per_day": 10**12}
        quick["limits"]["concurrent_runs_per_user"] = len(PLACES) * 10
        quick["approvers"] = "asker"
        # Without `allow`, a tool that acts would ask once the conversation holds a result of the tracker.
        policy = dict.fromkeys(("note", "schedule_create", "tracker_*"), "allow") | {"guarded_note": "ask"}
        policy["restricted_note"] = {"policy": "allow", "allow_from": ["role:oncall"]}
        tools = [*{tool for tool in TOOLS.values() if not tool.startswith("tracker_")}, "tracker_*"]
        agent = {"provider": "main", "tools": sorted(tools), "tool_policy": policy}
        schedules = {
            bot: {"cron": "* * * * *", "channel": bot, "text": " ".join(errand.words)}
            | address(self.witnesses[bot].platform, errand.place)
            for bot, errand in self.every_minute.items()
        }
        return {
            "providers": {"main": model.config()},
            "agents": {"default": agent | {"history_tokens": 8000}},
            "tools": {
                "python": dict.fromkeys(PYTHON_TOOLS, "tool.py:note"),
                "mcp": {"tracker": {"url": self.tracker.resource, "oauth": {"per_user": True}}},
            },
            "channels": {bot: _with_role(self.witnesses[bot].platform) | quick | BOTS[bot] for bot in BOTS},
            "api": {"clients": {"chaos": {"token": TOKEN, "channels": list(BOTS), "messages_per_minute": 10**6}}},
            "schedules": schedules,
            "storage": {"url": self.store_url, "secret": "a-long-enough-secret"},
            # With a kill every few seconds, the default would set innocent messages aside.
            "recovery": {"max_attempts": 1000},
        }

    async def _play(self, daemon, memory):
        """Gives the first minute in which the schedules were sure to be in force."""
        greetings, habits = [], []
        for bot, witness in self.witnesses.items():
            people = People(self.errands, bot, witness, self.dice, daemon, self._has_run)
            client = Client(self.errands, bot, witness, self.dice, Caller(daemon))
            greetings += [people.ask("question", place, 1 if place.group else place.chat) for place in PLACES]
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

    def _has_run(self, errand):
        return f"\n{errand.number}\n" in "\n" + (self.home / "notes").read_text()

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
            lacks_kills = daemon.kills * self.replies < len(self.author.replies) * self.kills
            await asyncio.sleep(self.dice.expovariate(1 / (SHORT_LIFE_S if lacks_kills else LONG_LIFE_S)))
            if self.enough:
                return
            assert daemon.process.returncode is None, daemon.log[-3000:]
            memory.sample()
            if len(daemon.rollouts) * KILLS_PER_ROLLOUT < daemon.kills:
                await daemon.roll_out()
            else:
                await daemon.kill_and_restart()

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
        effects, missed_edits, missed_deletions = read_effects(self.home, self.tracker, self.daemon.rollouts), 0, 0
        for bot, witness in self.witnesses.items():
            judge = Judge(witness, self.errands, effects)
            judge.judge([errand for errand in errands if errand.bot == bot], minutes)
            report.add(bot, witness.platform.type, judge)
            missed_edits += judge.missed_edits
            missed_deletions += judge.missed_deletions
        report.kinds.update(errand.kind for errand in errands if not errand.optional)
        report.kinds["every minute"] *= len(minutes)
        calls = [call for platform in self.platforms for call in platform.calls]
        decisions = Counter(errand.decision for errand in errands)
        report.totals = {
            "replies": len(self.author.replies),
            "kills": self.daemon.kills,
            "rollouts": len(self.daemon.rollouts),
            "turns that a follow-up joined": sum(errand.was_steered for errand in errands),
            "deletions": sum(bool(errand.deleted_at) for errand in errands),
            "deletions that came late or never": missed_deletions,
            "calls without the role": sum(e.kind == "restricted tool" and e.user not in ON_CALL for e in errands),
            "calls with the role that ran": sum(effects.runs[e.number] for e in errands if e.kind == "restricted tool"),
            "sign-ins": len(self.tracker.issued) // 2,
            "calls with a person's account": len(self.tracker.callers),
            "asked while another in the chat waited": sum(errand.in_company for errand in errands),
            "files sent to the bot": sum(len(errand.files_in) for errand in errands),
            "files sent by the bot": sum(len(errand.files_out) for errand in errands),
            "edits that Discord or Slack did not keep": missed_edits,
            "requests approved": decisions["Approve"],
            "requests denied": decisions["Deny"],
            "tool runs": effects.runs.total(),
            "summaries": self.author.summaries,
            "platform calls": len(calls),
            "platform faults": sum(call.outcome in FAULTS for call in calls),
            "model streams broken": len(self.author.broken),
        }
        return report

    def _keep_calls(self):
        """Writes the calls and the kills in one order, to trace a violation by."""
        lines = [(at, "killed") for at in self.killed_at]
        lines += [
            line for began, ended in self.rollouts for line in ((began, "rollout began"), (ended, "rollout ended"))
        ]
        for bot, witness in self.witnesses.items():
            lines += [(c.at, f"{bot} {c.op} {c.outcome} {c.place} {c.args!s:.600}") for c in witness.platform.calls]
        (self.home / "calls").write_text("".join(f"{at:.2f} {line}\n" for at, line in sorted(lines)))


def _with_role(platform):
    """The channel's settings. Discord and Slack are themselves asked who is on call."""
    holders = [platform.user_id(user) for user in ON_CALL]
    if platform.type == "discord":
        platform.roles |= dict.fromkeys(ON_CALL, holders := ["90"])
    elif platform.type == "slack":
        platform.group_members, holders = list(ON_CALL), ["S1"]
    return platform.config() | {"roles": {"oncall": holders}}


def _minute():
    return int(time.time()) // 60
