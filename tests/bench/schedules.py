"""What 10,000 stored schedules cost an idle daemon, and how soon a due one starts."""

import asyncio
import statistics
import time
from functools import partial

from channels.inbound import Sender
from gateway.store.bot_store import BotStore
from gateway.store.database import create_database
from gateway.store.schedules import Schedule
from tests.bench.figures import Figure
from tests.bench.rig import running
from tests.daemon import until
from tests.fakes.telegram import FakeTelegram

SETTLE_S = 2
MAX_EXTRA_CPU_MS = 50
"""Over the whole idle time. The kernel counts CPU time in steps of 10 ms."""


async def measure(quick):
    total, idle_s, due = (1000, 3, 5) if quick else (10_000, 35, 20)
    async with running(FakeTelegram()) as rig:
        empty_cpu, empty_mb = await idle(rig, idle_s)
    due_at = {}
    async with running(platform := FakeTelegram(), prepare=partial(fill, total, due, idle_s, due_at)) as rig:
        cpu, rss_mb = await idle(rig, idle_s)
        if platform.screen:
            raise RuntimeError("the daemon started so slowly that a schedule fell due while it was to be idle")
        target, note = None if quick else MAX_EXTRA_CPU_MS, f"{cpu:.0f} ms, and {empty_cpu:.0f} ms with none"
        yield Figure(f"CPU that {total:,} schedules add to {idle_s} idle seconds", cpu - empty_cpu, "ms", target, note)
        yield Figure("memory that they add", rss_mb - empty_mb, "MB")
        await until(lambda: len(platform.screen) == due, 60)
        to_wall_clock = time.time() - time.monotonic()
        sends = [call for call in platform.calls if call.op == "send"]
        delays = [(call.at + to_wall_clock - due_at[call.place.chat]) * 1000 for call in sends]
        note = f"median {statistics.median(delays):.0f} ms; the process's first message took {delays[0]:.0f} ms"
        yield Figure(f"from due to the platform's call, worst of {due}", max(delays), "ms", 1000, note)


async def idle(rig, seconds):
    await asyncio.sleep(SETTLE_S)
    before = rig.cpu_s
    await asyncio.sleep(seconds)
    return round((rig.cpu_s - before) * 1000), rig.rss_mb


async def fill(total, due, idle_s, due_at, url):
    """All but the last `due` are a day or more away. Those fall due one by one, after the idle time."""
    database = create_database(url)
    await database.open()
    schedules = BotStore(database, f"telegram:{FakeTelegram().bot}").schedules

    def add(chat, at):
        return schedules.add(Schedule(str(chat), "", Sender(str(chat)), "Europe/Berlin", "0 9 * * *", "Stretch"), at, 1)

    await asyncio.gather(*(add(chat, time.time() + 86_400 + chat) for chat in range(due + 1, total + 1)))
    due_at |= {chat: time.time() + idle_s + SETTLE_S + 15 + chat / 4 for chat in range(1, due + 1)}
    await asyncio.gather(*(add(chat, at) for chat, at in due_at.items()))
    await database.close()
