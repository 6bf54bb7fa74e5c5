"""The CPU time of each `draftwire` command, with a store of 1,000 turns and with one of 10,000.

A command's limit is what Python takes to import the libraries that it cannot do without, measured in the same run.
The target is twice the limit. `export` and `forget` read every turn, and get a little more for each.
"""

import asyncio
import resource
import sys
import tempfile
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

from tests.bench import samples
from tests.bench.figures import Figure
from tests.bench.history import BOT, fill
from tests.daemon import DRAFTWIRE, Daemon, until
from tests.fakes.model import FakeModel
from tests.fakes.telegram import FakeTelegram
from tests.gateway.store.ageing import repeat_last_turn
from tests.gateway.store.samples import on

TOKEN = "the-benchmarks-own-api-token"
SETTINGS = "typer, pydantic_settings, ruamel.yaml"
STORE = f"{SETTINGS}, structlog, sqlalchemy.dialects.sqlite"
COMMANDS = {
    "check": SETTINGS,
    "schema": SETTINGS,
    "sentences": f"{SETTINGS}, polib",
    "send Done": f"{SETTINGS}, aiohttp",
    "search the rate": f"{STORE}, tantivy",
    "doctor": f"{STORE}, aiohttp, telegram, tantivy",
}
ON_THE_STORE = {"usage": 0, "activity": 0, "forget --channel bot --user 7 --yes": 0.02, "export": 0.3}
"""With the milliseconds that each may take for a turn."""


async def _cpu_ms(daemon, tries, *command):
    """The least of some runs, since whatever disturbs one only adds to it."""

    def spent_s():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    took_s = []
    for _ in range(tries):
        before_s = spent_s()
        process = await asyncio.create_subprocess_exec(
            *command, cwd=daemon.home, env=daemon.env, stdin=DEVNULL, stdout=DEVNULL, stderr=PIPE
        )
        _, said = await process.communicate()
        if process.returncode:
            raise RuntimeError(f"{command} exited with {process.returncode}: {said.decode()}")
        took_s.append(spent_s() - before_s)
    return 1000 * min(took_s)


async def _start(stack, turns):
    home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="draftwire-bench-")))
    model, telegram = [await stack.enter_async_context(server) for server in (FakeModel(), FakeTelegram(BOT))]
    await fill(store := f"sqlite:///{home}/store.db", [1], 1)
    await on(store, partial(repeat_last_turn, times=turns - 1))
    (home / "handbook").mkdir()
    for number, page in enumerate(samples.pages_of(100)):
        (home / f"handbook/{number}.md").write_text(page)
    config = {
        "providers": {"main": model.config()},
        "agents": {"default": {"provider": "main", "knowledge": ["handbook"]}},
        "knowledge": {"handbook": {"path": str(home / "handbook")}},
        "channels": {"bot": telegram.config() | {"allow_from": ["*"]}},
        "api": {"clients": {"bench": {"token": TOKEN, "channels": ["bot"], "chats": ["1"]}}},
        "storage": {"url": store},
    }
    daemon = Daemon(home, config)
    await daemon.start(telegram)
    stack.push_async_callback(daemon.kill)
    await until(lambda: "100 of 100 files are indexed" in daemon.log)
    return daemon


async def measure(quick):
    tries, sizes = (1, (100, 1000)) if quick else (3, (1000, 10_000))
    async with AsyncExitStack() as stack:
        small, large = [await _start(stack, turns) for turns in sizes]
        limits_ms = {}
        for command, libraries in (COMMANDS | dict.fromkeys(ON_THE_STORE, STORE)).items():
            if libraries not in limits_ms:
                limits_ms[libraries] = await _cpu_ms(small, tries, sys.executable, "-c", f"import {libraries}")
            name, limit_ms = command.split()[0], limits_ms[libraries]
            stores = zip((small, large), sizes, strict=True) if command in ON_THE_STORE else [(small, 0)]
            for daemon, turns in stores:
                took_ms = await _cpu_ms(daemon, tries, DRAFTWIRE, *command.split())
                at_most = round(2 * limit_ms + turns * ON_THE_STORE.get(command, 0))
                yield Figure(
                    f"{name}, {turns:,} turns" if turns else name, took_ms, "ms", at_most, f"limit {limit_ms:.0f}"
                )
