"""The CPU for a question in one chat of 1,000 turns and in one of 100,000, with its summary and without.

The two daemons are asked in turn, so that the machine's noise meets both. Each has lost its summary before a question
"without", as it does after `forget`, a deleted message or an edit. The CPU includes writing the new summary.
"""

import asyncio
import sqlite3
from contextlib import closing
from functools import partial

from tests.bench.figures import Figure
from tests.bench.history import BOT, fill
from tests.bench.rig import AMPLE_BUDGET, Exchange, Telegram, running
from tests.daemon import until
from tests.fakes.model import prose
from tests.gateway.store.ageing import repeat_last_turn
from tests.gateway.store.samples import on

CHAT = 1
WARM_UP = 3
MAX_GROWTH = 1.2
CHANNEL = AMPLE_BUDGET | {"limits": {"user_messages_per_minute": 10_000}}


class LongChat:
    def __init__(self, turns):
        self._turns = turns
        self._path = ""

    async def prepare(self, url):
        self._path = url.removeprefix("sqlite:///")
        await fill(url, [CHAT], 1)
        await on(url, partial(repeat_last_turn, times=self._turns - 1))

    async def cpu_s(self, rig, *, with_summary):
        if not with_summary:
            self._sql("DELETE FROM summaries")
        before = rig.cpu_s
        await rig.put(Exchange(prose(3), 0), chat=CHAT)
        await until(lambda: self._sql("SELECT 1 FROM summaries"))
        # The job is closed just after its last write.
        await asyncio.sleep(0.05)
        return rig.cpu_s - before

    def _sql(self, statement):
        with closing(sqlite3.connect(self._path, timeout=10, isolation_level=None)) as db:
            return db.execute(statement).fetchall()


async def measure(quick):
    probes, sizes = (10, (1000, 10_000)) if quick else (40, (1000, 100_000))
    chats = [LongChat(turns) for turns in sizes]
    small, large = (running(Telegram(BOT), channel=CHANNEL, prepare=chat.prepare) for chat in chats)
    async with small as first, large as second:
        sides = list(zip(chats, (first, second), strict=True))
        for with_summary in (False, True):
            rounds = [
                [await chat.cpu_s(rig, with_summary=with_summary) for chat, rig in sides]
                for _ in range(WARM_UP + probes)
            ]
            before, after = (sum(side) / probes * 1000 for side in zip(*rounds[WARM_UP:], strict=True))
            name = f"CPU, {sizes[0]:,} to {sizes[1]:,} turns, {'with' if with_summary else 'without'} a summary"
            yield Figure(name, after / before, "x", MAX_GROWTH, f"mean {before:.1f} to {after:.1f} ms")
        yield Figure(first.faults().name, first.faults().value + second.faults().value, at_most=0)
