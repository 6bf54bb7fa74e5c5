"""An open message whose text is replaced 1,000 times, on platforms that enforce their limits.

One client sends a text every 10 ms and waits for each answer. Another sends fifty at a time.
"""

import asyncio
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import aiohttp
import psutil

from tests.bench.figures import Figure
from tests.conftest import PLATFORMS, fake_platform
from tests.daemon import Daemon, until
from tests.fakes.model import words
from tests.gateway.api.caller import TOKEN, Caller, clients

INTERVAL_S = 0.01


def _text(number):
    """Every text differs from its first word on, so that nothing can be reused."""
    return " ".join(f"r{number}w{word}" for word in range(150))


async def _paced(put, count):
    began_at = time.monotonic()
    for number in range(count):
        await asyncio.sleep(began_at + number * INTERVAL_S - time.monotonic())
        await put(number)


async def _at_once(put, count):
    for first in range(0, count - 1, 50):
        await asyncio.gather(*map(put, range(first, min(first + 50, count - 1))))
    await put(count - 1)


async def _flood(name, daemon, platform, send, count):
    caller, process, store = Caller(daemon, platform), psutil.Process(daemon.process.pid), daemon.home / "store.db"
    platform.screen.clear()
    platform.calls.clear()
    id = await caller.post(text="begun", final=False)
    await until(lambda: platform.screen)
    statuses, rss, cpu_s, began_at = [], process.memory_info().rss, sum(process.cpu_times()[:2]), time.monotonic()
    async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {TOKEN}"}) as session:

        async def put(number):
            async with session.put(f"{daemon.url}/api/v1/messages/{id}", json={"text": _text(number)}) as response:
                statuses.append(response.status)

        await send(put, count)
    sent_at, cpu_s = time.monotonic(), sum(process.cpu_times()[:2]) - cpu_s
    await until(lambda: words(platform.text()) == words(_text(count - 1)))
    lag_s, grown_mb = time.monotonic() - sent_at, (process.memory_info().rss - rss) / 2**20
    with closing(sqlite3.connect(store)) as db:
        (writes,) = db.execute("SELECT revision - 1 FROM open_texts ORDER BY job DESC").fetchone()
    await caller.put(id, final=True)
    await caller.delivered(id)
    refused = count - statuses.count(202) + platform.count(outcome="429") + platform.count(outcome="refused")
    yield Figure(f"{name}: {count:,} replacements took", sent_at - began_at, "s", count * INTERVAL_S * 1.05)
    yield Figure("  refusals by the API or the platform", refused, at_most=0)
    yield Figure("  the last text is shown after", lag_s, "s", note=f"{platform.count(op='edit')} edits")
    yield Figure("  memory grew by", grown_mb, "MB", 10, f"{cpu_s:.1f} s of CPU")
    yield Figure("  writes of its one row", writes, at_most=count / 10 if send is _at_once else None)
    on_disk_mb = sum(file.stat().st_size for file in daemon.home.glob("store.db*")) / 2**20
    yield Figure("  the store's files hold", on_disk_mb, "MB", 10)


async def measure(quick):
    count = 200 if quick else 1000
    for kind in PLATFORMS[:1] if quick else PLATFORMS:
        with tempfile.TemporaryDirectory(prefix="draftwire-bench-") as home:
            async with fake_platform(kind) as platform:
                sections = {"api": clients(), "storage": {"url": "sqlite:///store.db"}}
                daemon = Daemon(Path(home), sections | {"channels": {"bot": platform.config()}})
                try:
                    await daemon.start(platform)
                    for name, send in {"one by one": _paced, "fifty at a time": _at_once}.items():
                        async for figure in _flood(f"{kind}, {name}", daemon, platform, send, count):
                            yield figure
                finally:
                    await daemon.kill()
