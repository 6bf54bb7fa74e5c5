"""Applies the configuration again whenever one of its files is saved, or on SIGHUP.

It compares a few `stat` results twice a second. Unlike inotify, that sees a swapped ConfigMap link and a bind mount
from another machine, and is not woken by the database in the same folder.
"""

import asyncio
import signal
from collections.abc import Awaitable, Callable, Iterable, Mapping
from pathlib import Path

import structlog

from channels.registry import installed_platforms
from config.loading.loader import Loaded, load
from config.loading.variables import Stamp, stamp
from config.mistakes import ConfigError
from gateway.tasks import wait_at_most

POLL_S = 0.5
SETTLE_S = 0.25
log = structlog.get_logger()


async def watch(loaded: Loaded, apply: Callable[[Loaded], Awaitable[None]], failed: Callable[[str], None]) -> None:
    """Runs until cancelled. A file with mistakes goes to `failed`, and the settings stay as they are."""
    loop, hangup, seen = asyncio.get_running_loop(), asyncio.Event(), loaded.stamps
    loop.add_signal_handler(signal.SIGHUP, hangup.set)
    try:
        while True:
            seen = await _saved(seen, hangup)
            try:
                fresh = await asyncio.to_thread(load, loaded.path, installed_platforms())
                _refuse_if_cut_short(fresh, loaded)
                seen = fresh.stamps
                await apply(fresh)
                loaded = fresh
            except ConfigError as error:
                seen = {**_stamps(error.watched), **seen}
                log.error("configuration is invalid; the old settings stay", mistakes=str(error).splitlines())
                failed(str(error))
            except Exception as error:
                log.exception("configuration could not be applied")
                failed(f"the configuration could not be applied ({type(error).__name__}); the log has the cause")
    finally:
        loop.remove_signal_handler(signal.SIGHUP)
        survive_hangups()


def survive_hangups() -> None:
    """SIGHUP ends a process by default, which would make a reload fatal while the gateway starts or stops."""
    signal.signal(signal.SIGHUP, lambda *_: None)


async def _saved(seen: Mapping[Path, Stamp], hangup: asyncio.Event) -> Mapping[Path, Stamp]:
    """Waits for a change or a signal, and then until the files are at rest."""
    while not hangup.is_set() and _stamps(seen) == seen:
        await wait_at_most(hangup, POLL_S)
    while (now := _stamps(seen)) != seen:
        seen = now
        await asyncio.sleep(SETTLE_S)
    hangup.clear()
    return seen


def _stamps(paths: Iterable[Path]) -> dict[Path, Stamp]:
    return {path: stamp(path) for path in paths}


def _refuse_if_cut_short(fresh: Loaded, old: Loaded) -> None:
    """The first half of a file is often valid by itself."""
    for section in ("providers", "channels"):
        if getattr(old.settings, section) and not getattr(fresh.settings, section):
            cause = f"no {section} are left, as if it were half written; restart if that is meant"
            raise ConfigError([f"{fresh.path or '.env'}: {cause}"], fresh.watched)
