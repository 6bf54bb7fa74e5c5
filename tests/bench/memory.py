"""The daemon's memory over 20,000 replies, each to a new person in a new chat."""

import asyncio
import time

from tests.bench.figures import Figure
from tests.bench.rig import AMPLE_BUDGET, Telegram, running
from tests.fakes.model import prose

WAVE, WAVE_S = 100, 0.8
"""A steady pace, because a chat's budget windows are kept for some seconds after its last write."""
MAX_GROWTH_MB = 3


async def measure(quick):
    total, samples = 400 if quick else 20_000, []
    async with running(Telegram(1), Telegram(2), channel=AMPLE_BUDGET) as rig:
        for _ in range(total // WAVE):
            next_at = time.monotonic() + WAVE_S
            await rig.ask_many(WAVE, WAVE // 2, ["".join(prose(5)), "".join(prose(25, first=5))], 0.05)
            rig.forget()
            samples.append(rig.rss_mb)
            await asyncio.sleep(next_at - time.monotonic())
        quarter = len(samples) // 4
        peaks = [max(samples[n * quarter : (n + 1) * quarter]) for n in range(4)]
        note = f"peak by quarter: {', '.join(f'{peak:.1f}' for peak in peaks)} MB"
        # A quick run ends before the warm-up does.
        target = None if quick else MAX_GROWTH_MB
        yield Figure(f"growth from reply {total // 2:,} to {total:,}", peaks[3] - peaks[1], "MB", target, note)
        yield Figure("CPU for each reply", rig.cpu_s / total * 1000, "ms")
        yield rig.faults()
