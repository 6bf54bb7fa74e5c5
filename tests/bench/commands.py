"""The CPU time of each `draftwire` command, with a store of 1,000 turns and with one of 10,000.

A command's limit is what Python takes to import the libraries that it cannot do without, measured in the same run.
For `export` it also has to parse each stored turn and write it as JSON. The target is twice the limit.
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
from tests.bench.indexing import indexed
from tests.daemon import DRAFTWIRE, Daemon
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
COPY_TURNS = """
import json, sqlite3
rows = sqlite3.connect("store.db").execute("SELECT exchange FROM turns UNION ALL SELECT message FROM turn_items")
for [stored] in rows:
    print(json.dumps(json.loads(stored)))
"""
ON_THE_STORE = {"usage": "", "activity": "", "export": COPY_TURNS, "forget --channel bot --user 7 --yes": ""}
"""With the work that each cannot avoid, beside its imports."""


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
    await indexed(home, 100)
    return daemon


async def measure(quick):
    tries, sizes = (1, (100, 1000)) if quick else (3, (1000, 10_000))
    async with AsyncExitStack() as stack:
        small, large = [await _start(stack, turns) for turns in sizes]
        limits_ms = {}

        async def figure(name, daemon, command, least_work):
            if (daemon, least_work) not in limits_ms:
                limits_ms[daemon, least_work] = await _cpu_ms(daemon, tries, sys.executable, "-c", least_work)
            took_ms, limit_ms = await _cpu_ms(daemon, tries, DRAFTWIRE, *command.split()), limits_ms[daemon, least_work]
            return Figure(name, took_ms, "ms", round(2 * limit_ms), f"limit {limit_ms:.0f}")

        for command, libraries in COMMANDS.items():
            yield await figure(command.split()[0], small, command, f"import {libraries}")
        for command, work in ON_THE_STORE.items():
            for daemon, turns in zip((small, large), sizes, strict=True):
                yield await figure(f"{command.split()[0]}, {turns:,} turns", daemon, command, f"import {STORE}{work}")
