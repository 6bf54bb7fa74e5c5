"""A thousand replies at once, on four bots of two platforms."""

import asyncio

from tests.bench.figures import Figure
from tests.bench.rig import AMPLE_BUDGET, Slack, Telegram, running
from tests.daemon import until
from tests.fakes.model import prose


async def measure(quick):
    count = 100 if quick else 1000
    async with running(Telegram(1), Telegram(2), Telegram(3), Slack(4), channel=AMPLE_BUDGET) as rig:
        everyone_began = asyncio.Event()
        replies = asyncio.gather(
            *(rig.ask([*prose(5, job), everyone_began, *prose(55, job, first=5)], 0.05) for job in range(count))
        )

        def begun():
            return sum(bool(e.written_at) for platform in rig.platforms for e in platform.exchanges.values())

        await until(lambda: begun() == count, 60)
        in_flight = await rig.unfinished()
        everyone_began.set()
        await replies
        yield Figure("replies in flight at once", in_flight, note=f"{rig.rss_mb:.0f} MB")
        await until(lambda: _idle(rig))
        yield rig.faults()


async def _idle(rig):
    return not await rig.unfinished()
