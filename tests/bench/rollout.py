"""Whether new conversations are answered once while two replicas are replaced in turn. It needs PostgreSQL."""

import argparse
import asyncio
import itertools
import json
import sys
import tempfile
from pathlib import Path

from tests.bench.figures import Figure
from tests.conftest import PLATFORMS, fake_platform
from tests.daemon import Daemon, until
from tests.fakes.model import Answer, FakeModel, prose, words
from tests.fakes.platform import Place
from tests.gateway.readiness import readiness
from tests.real.postgres import Postgres

CONVERSATIONS = 200
ROLLOUTS = 5
GRACE_S = 2
PAUSE_S = 0.15
"""Between two people's first messages."""
SLOW = Place(9999)
"""A chat whose reply never ends, so that each owner uses all of its grace."""


async def roll_out(platform, model, url, home, conversations, rollouts, *, warm=False):
    """Gives how many answers each conversation got.

    Each rollout replaces the replica that stands by and then the owner. People write from the owner's SIGTERM until it
    has exited, and at least their share of `conversations` do.
    """

    def respond(body):
        return Answer(words(json.dumps(body["messages"][-1]))[-1:] or [*prose(10), asyncio.Event()])

    model.respond, platform.metered, platform.spreads_events = respond, False, True
    config = {
        "providers": {"main": model.config()},
        "channels": {"bot": platform.config() | {"allow_from": ["*"], "rate_limit": False}},
        "storage": {"url": url},
        "recovery": {"shutdown_grace_s": GRACE_S},
    }
    daemons, asked, numbers = [], [], itertools.count(1)

    async def replica():
        daemons.append(daemon := Daemon(home / f"{platform.type}{len(daemons)}", config, warm=warm))
        await daemon.start()
        await readiness(daemon, 200)
        return daemon

    def answers():
        return [words(platform.text(Place(number))).count(f"r{number}w0") for number in asked]

    try:
        owner = await replica()
        await until(platform.connected.is_set)
        other = await replica()
        await platform.say("take your time", SLOW, user=SLOW.chat)
        await until(lambda: platform.messages(SLOW))
        for done in range(1, rollouts + 1):
            await other.stop()
            other = await replica()
            stopping = asyncio.create_task(owner.stop())
            while not stopping.done() or len(asked) < conversations * done / rollouts:
                asked.append(number := next(numbers))
                await platform.say(f"r{number}w0", Place(number), user=number)
                await asyncio.sleep(PAUSE_S)
            assert await stopping == 0
            owner, other = other, await replica()
        for _ in range(300):
            if all(answers()):
                break
            await asyncio.sleep(0.1)
        # A second answer would come about now.
        await asyncio.sleep(1)
        return answers()
    finally:
        await asyncio.gather(*(daemon.kill() for daemon in daemons))


async def measure(name, url, home):
    async with fake_platform(name) as platform, FakeModel() as model:
        return await roll_out(platform, model, url, home, CONVERSATIONS, ROLLOUTS)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench.rollout", description=__doc__)
    parser.add_argument("--platform", choices=PLATFORMS, help="the default is Discord and Slack")
    chosen, misses = parser.parse_args().platform, 0
    with Postgres() as server, tempfile.TemporaryDirectory() as home:
        for name in [chosen] if chosen else ["discord", "slack"]:
            answers = asyncio.run(measure(name, server.create_database(), Path(home)))
            for figure in (
                Figure(f"{name}: new conversations during {ROLLOUTS} rollouts", len(answers)),
                Figure(f"{name}: unanswered", answers.count(0), at_most=0),
                Figure(f"{name}: answered more than once", sum(count > 1 for count in answers), at_most=0),
            ):
                print(figure, flush=True)
                misses += figure.missed
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
