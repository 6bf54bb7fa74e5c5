"""How long a reply stands still when its replica is killed, and how long a stop takes with a reply unfinished."""

import asyncio
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.bench.figures import Figure
from tests.conftest import PLATFORMS, fake_platform
from tests.daemon import Daemon, until
from tests.fakes.model import Answer, FakeModel, prose
from tests.fakes.platform import Place
from tests.gateway.readiness import readiness
from tests.real.postgres import Postgres

KILLS = 3


async def measure(name, url, home, dice):
    """Gives the seconds from each kill to the first new word in the same message, and those of a final SIGTERM."""
    async with fake_platform(name) as platform, FakeModel() as model:
        model.respond = lambda body: Answer(prose(150, len(model.requests)), delay_s=0.1)
        platform.metered, pauses = False, []
        config = {
            "providers": {"main": model.config()},
            "channels": {name: platform.config() | {"allow_from": ["*"]}},
            "storage": {"url": url},
        }
        owner, other = Daemon(home / f"{name}1", config), Daemon(home / f"{name}2", config)
        try:
            await owner.start(platform)
            for chat in range(1, KILLS + 1):
                await other.start()
                await readiness(other, 200)
                await platform.say("hello", place := Place(chat))
                [draft] = await until(lambda place=place: platform.messages(place))
                await asyncio.sleep(dice.uniform(1, 2))
                killed_at, before = time.monotonic(), platform.screen[draft.id].text.split()[0]
                await owner.kill()
                await until(lambda id=draft.id, before=before: not platform.screen[id].text.startswith(before))
                pauses.append(time.monotonic() - killed_at)
                owner, other = other, owner
            stopped_at = time.monotonic()
            assert await owner.stop() == 0
            return pauses, time.monotonic() - stopped_at
        finally:
            await asyncio.gather(*(daemon.kill() for daemon in (owner, other) if daemon.process))


def main():
    dice = random.Random(1)
    with Postgres() as server, tempfile.TemporaryDirectory() as home:
        results = [asyncio.run(measure(name, server.create_database(), Path(home), dice)) for name in PLATFORMS]
    pauses = [pause for each, _ in results for pause in each]
    figures = [
        Figure(f"kill -9 to new words, median of {len(pauses)}", statistics.median(pauses), "s"),
        Figure("kill -9 to new words, slowest", max(pauses), "s", at_most=6),
        Figure(f"SIGTERM to exit, slowest of {len(results)}", max(stop for _, stop in results), "s", at_most=10),
    ]
    print(*figures, sep="\n")
    return int(any(figure.missed for figure in figures))


if __name__ == "__main__":
    sys.exit(main())
