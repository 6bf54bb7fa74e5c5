import gc
import os
from importlib import import_module
from itertools import filterfalse
from random import Random

import pytest
from structlog.dev import ConsoleRenderer, plain_traceback

from channels.abilities import native_way
from tests.daemon import Daemon, merged
from tests.fakes.model import FakeModel
from tests.warm import keep_catalogues

PLATFORMS = ("telegram", "discord", "slack", "matrix")
EVERY_PLATFORM = (*PLATFORMS, "teams")
"""Teams takes part only in chosen tests, which keeps the suite short."""


def fake_platform(name, **options):
    return getattr(import_module(f"tests.fakes.{name}"), f"Fake{name.title()}")(**options)


def only(*platforms):
    return pytest.mark.parametrize("platform", platforms, indirect=True)


def pytest_configure():
    # By default structlog draws each logged exception with all its local variables, which can take a second.
    ConsoleRenderer.get_active().exception_formatter = plain_traceback
    keep_catalogues()


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Imported modules and collected tests live to the end, so the garbage collector need never walk them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        # The tests make many short-lived objects, and by default it would look at them after every 700.
        gc.set_threshold(20_000)
        gc.enable()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Orders the tests of a parallel run so that the cores stay busy to its end.

    Tests with a daemon spend much of their time waiting, so they are spread evenly among those that compute. A test
    that asks for more time than the others goes first, so that the run does not end by waiting for it.
    """

    def waits(item):
        # Those on Synapse stay together, because each worker would start a server for them.
        return bool({"launch", "start"} & {*item.fixturenames}) and "synapse" not in item.fixturenames

    if hasattr(config, "workerinput"):
        waiting = list(filter(waits, items))
        Random(0).shuffle(waiting)
        kinds = waiting, list(filterfalse(waits, items))
        positions = {item: number / len(kind) for kind in kinds for number, item in enumerate(kind)}
        items.sort(key=lambda item: (not _is_long(item), positions[item]))


def _is_long(item):
    timeout = item.get_closest_marker("timeout")
    return bool(timeout) and timeout.args[0] > float(item.config.getini("timeout"))


def pytest_runtest_setup(item):
    """The long tests get the CPU first. The chaos run allows a second for storing an id, and must not be starved."""
    if hasattr(item.config, "workerinput") and not _is_long(item):
        os.nice(max(0, 5 - os.nice(0)))


@pytest.fixture(autouse=True)
def no_known_secrets(monkeypatch):
    """What the redactor knows belongs to the process, and must not pass from one test to the next."""
    monkeypatch.setattr("config.redaction._known", [])


@pytest.fixture(autouse=True)
def small_process(monkeypatch):
    """The memory budget heeds the size of its process, and that of the tests says nothing about a daemon."""
    monkeypatch.setattr("gateway.byte_budget.resident_bytes", lambda: 0)


@pytest.fixture
async def model():
    async with FakeModel() as server:
        yield server


@pytest.fixture(params=PLATFORMS)
async def platform(request):
    """Each fake platform in turn. `@only(...)` picks some."""
    async with fake_platform(request.param) as fake:
        yield fake


@pytest.fixture
async def launch(tmp_path, model):
    """`await launch(platform, {channel settings}, other sections...)` gives a connected daemon, channel `bot`.

    With `warm=True` it is forked from a process that has done the imports, which is much quicker.
    """
    daemons = []

    async def start(platform, channel=None, *, home="home", wait=True, warm=False, **sections):
        config = {
            "providers": {"main": model.config()},
            "agents": {"default": {"provider": "main", "tools": ["current_time"]}},
            "channels": {"bot": platform.config() | {"allow_from": ["*"]} | (channel or {})},
        }
        if not {"admins", "approvers"} & config["channels"]["bot"].keys():
            config["channels"]["bot"]["approvers"] = "asker"
        daemons.append(daemon := Daemon(tmp_path / home, merged(config, sections), warm=warm))
        await daemon.start(*[platform] * wait)
        return daemon

    yield start
    for daemon in daemons:
        if daemon.process:
            await daemon.kill()
        print(daemon.log[-6000:])


def native(channel, route):
    """The platform's own way to stream there, if it has one."""
    found = native_way(channel, route)
    return found and found.way
