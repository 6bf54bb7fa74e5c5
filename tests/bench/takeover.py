"""What replies suffer when their replica is killed, is stopped, or freezes and wakes. It needs PostgreSQL."""

import argparse
import asyncio
import random
import re
import signal
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from tests.bench.figures import Figure
from tests.conftest import PLATFORMS, fake_platform
from tests.daemon import Daemon, until
from tests.fakes.model import Answer, FakeModel, prose, words
from tests.fakes.platform import WRITES, Place
from tests.gateway.readiness import metrics, readiness
from tests.real.postgres import Postgres

KILLS = 3
FROZEN_REPLIES = 100
WORDS = 120
ON_THE_WAY_S = 0.03
"""How long a call takes to reach the platform, and its answer to come back."""
WATCHED_S = 10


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
                await platform.say("hello", place := Place(chat), user=chat)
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


def stall_writes(platform, woken):
    """Writes that arrive in the next second wait for the wake. No other replica takes over that soon."""
    serve, until_at = platform.serve, time.monotonic() + 1

    async def stalled(request, op, *rest):
        if op in WRITES and time.monotonic() < until_at:
            await woken.wait()
        return await serve(request, op, *rest)

    platform.serve = stalled


async def freeze(name, url, home, with_network):
    """Freezes the owner in the middle of many replies, and wakes it when the other replica has finished them.

    A frozen process makes late writes only by chance. `with_network` also stalls the calls that are on their way.
    Gives how many replies were whole before the wake, the late writes, and how many replies are wrong at the end.
    """
    async with fake_platform(name) as platform, FakeModel() as model:
        model.respond = lambda body: Answer(prose(WORDS), delay_s=0.1)
        platform.metered, platform.latency_s = False, ON_THE_WAY_S
        pace = {"rate_limit": False, "draft_update_interval_ms": 100, "limits": {"concurrent_runs": FROZEN_REPLIES}}
        config = {
            "providers": {"main": model.config()},
            "channels": {name: platform.config() | {"allow_from": ["*"]} | pace},
            "storage": {"url": url},
        }
        owner, other = (Daemon(Path(tempfile.mkdtemp(dir=home)), config) for _ in range(2))
        places = [Place(chat) for chat in range(1, FROZEN_REPLIES + 1)]

        def is_whole(place):
            unfinished = any(shown.open or shown.buttons for shown in platform.messages(place))
            return not unfinished and words(platform.text(place)) == words(prose(WORDS))

        async def has_finished():
            counts = re.findall(r"^draftwire_replies_total\S+ (.+)", await metrics(other), re.MULTILINE)
            return sum(map(float, counts)) >= FROZEN_REPLIES

        try:
            await owner.start(platform)
            await other.start()
            await readiness(other, 200)
            for place in places:
                await platform.say("hello", place, user=place.chat)
            await until(lambda: all(len(words(platform.text(place))) > 10 for place in places), 60)
            woken = asyncio.Event()
            if with_network:
                stall_writes(platform, woken)
                await asyncio.sleep(0.2)
            owner.process.send_signal(signal.SIGSTOP)
            await until(has_finished, 120)
            whole, writes_before = sum(map(is_whole, places)), len(platform.frames)
            owner.process.send_signal(signal.SIGCONT)
            woken.set()
            await asyncio.sleep(WATCHED_S)
            late = sum(words(text) != words(prose(WORDS)) for text in platform.frames[writes_before:])
            return whole, late, sum(not is_whole(place) for place in places)
        finally:
            await asyncio.gather(*(daemon.kill() for daemon in (owner, other) if daemon.process))


def kill_figures(server, home, platforms):
    dice = random.Random(1)
    results = [asyncio.run(measure(name, server.create_database(), home, dice)) for name in platforms]
    pauses = [pause for each, _ in results for pause in each]
    yield Figure(f"kill -9 to new words, median of {len(pauses)}", statistics.median(pauses), "s")
    yield Figure("kill -9 to new words, slowest", max(pauses), "s", at_most=6)
    yield Figure(f"SIGTERM to exit, slowest of {len(results)}", max(stop for _, stop in results), "s", at_most=10)


def freeze_figures(server, home, platforms, with_network=False):
    for name in platforms:
        whole, late, wrong = asyncio.run(freeze(name, server.create_database(), home, with_network))
        yield Figure(f"{name}: of {FROZEN_REPLIES} replies, whole before the wake", whole)
        yield Figure(f"{name}: late writes of an old draft", late)
        yield Figure(f"{name}: replies wrong {WATCHED_S} s after the wake", wrong, at_most=0)


def main():
    experiments = {"kill": kill_figures, "freeze": freeze_figures, "stall": partial(freeze_figures, with_network=True)}
    parser = argparse.ArgumentParser(prog="python -m tests.bench.takeover", description=__doc__)
    parser.add_argument("--only", choices=experiments, help="the default is all")
    parser.add_argument("--platform", choices=PLATFORMS, help="the default is all")
    arguments, misses = parser.parse_args(), 0
    platforms = [arguments.platform] if arguments.platform else PLATFORMS
    with Postgres() as server, tempfile.TemporaryDirectory() as home:
        for name in [arguments.only] if arguments.only else experiments:
            print(name)
            for figure in experiments[name](server, Path(home), platforms):
                print(figure, flush=True)
                misses += figure.missed
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
