"""Starts everything, applies new settings, and stops in good order."""

import asyncio
import gc
import linecache
import signal
import sys
from collections.abc import Mapping
from functools import partial

import structlog
import uvloop

from config.loading.loader import Loaded
from config.redaction import redact_error
from config.schema.accounting import TracingSettings
from config.schema.channels import ChannelSettings
from config.schema.root import http_address
from gateway import faults, metrics, tracing
from gateway.app import reload
from gateway.bots.runner import Runner
from gateway.bots.services import Services
from gateway.http.server import Server
from gateway.knowledge.library import sweep_indexes
from gateway.logs import configure_logging
from gateway.store.errors import StoreRefused
from gateway.store.upkeep import prune
from gateway.tasks import Tasks, in_thread, keep_running
from gateway.tools.errors import ToolSetupError
from gateway.tools.working_folder.uploads import sweep_uploads

PRUNE_INTERVAL_S = 600.0
RETIRING_GRACE_S = 900.0
"""For the replies of a channel that a reload removed or replaced."""
log = structlog.get_logger()


class CannotStart(Exception):
    """The message says why."""


class Daemon:
    def __init__(self, loaded: Loaded) -> None:
        self.services = Services(loaded.settings)
        self.runners: dict[str, Runner] = {}
        self.serving = self.stopping = False
        self.warnings = loaded.warnings
        self.awaiting_restart: list[str] = []
        self._loaded = loaded
        self._by_bot: dict[str, Runner] = {}
        self._retiring: list[Runner] = []
        self._server = Server(self)
        self._tasks = Tasks()

    async def run(self) -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stop.set)
        starting = asyncio.create_task(self._start())
        starting.add_done_callback(lambda task: stop.set() if task.cancelled() or task.exception() else None)
        try:
            await stop.wait()
            if not starting.cancel():
                starting.result()
        finally:
            await self._stop()

    async def _start(self) -> None:
        services, settings = self.services, self._loaded.settings
        services.database.claim()
        await services.toolbox.start()
        host, port = settings.server.host, settings.server.port
        try:
            port = await self._server.start(host, port)
        except OSError as error:
            remedy = "Set `server.host` and `server.port`, or with no file DRAFTWIRE_HOST and DRAFTWIRE_PORT."
            raise CannotStart(f"cannot listen on {host}:{port}: {error.strerror}. {remedy}") from None
        await services.database.open()
        await self._server.end_outdated_sessions()
        await tracing.configure(settings.tracing)
        for note in self._loaded.notes:
            log.info(note)
        for warning in self._loaded.warnings:
            log.warning(warning)
        log.info("listening", address=http_address(host, port))
        self._server.announce_pages(host, port)
        services.library.configure(settings)
        self._apply_channels(settings.channels)
        self._tasks.spawn(keep_running("leases", services.leases.run))
        self._tasks.spawn(keep_running("signals", services.signals.run))
        self._tasks.spawn(keep_running("upkeep", self._prune))
        watch = partial(reload.watch, self._loaded, self._reload, self._reload_failed)
        self._tasks.spawn(keep_running("reload", watch))
        self.serving = True
        # What has been imported by now lives for good, so the collector need not keep walking it. First go the
        # garbage of starting up, and the source text that pydantic read for the keys' descriptions.
        linecache.clearcache()
        gc.collect()
        gc.freeze()

    async def _stop(self) -> None:
        self.serving = False
        self.stopping = True
        runners = [*self.runners.values(), *self._retiring]
        for runner in runners:
            runner.stop(self.services.settings.recovery.shutdown_grace_s)
        await asyncio.gather(*(runner.task for runner in runners), return_exceptions=True)
        await self._tasks.close()
        await self._server.close()
        await self.services.close()
        await tracing.configure(TracingSettings())

    async def _reload(self, loaded: Loaded) -> None:
        if not self.serving:
            return
        settings, first, before = loaded.settings, self._loaded.settings, self.services.settings
        try:
            await self.services.reconfigure(settings)
            await tracing.configure(settings.tracing)
        except ToolSetupError as error:
            log.error("settings not applied; the old ones stay", cause=str(error))
            self._reload_failed(str(error))
            return
        if not self.serving:
            # A stop began during the wait above, and no channel may start after it.
            return
        configure_logging(settings.logging)
        self._apply_channels(settings.channels)
        _forget_changed("provider", before.providers, settings.providers)
        _forget_changed("agent", before.agents, settings.agents)
        faults.worked("config", "")
        self.warnings = loaded.warnings
        self.awaiting_restart = []
        if (before.server.token, before.server.admin_token) != (settings.server.token, settings.server.admin_token):
            self._tasks.spawn(self._server.end_outdated_sessions())
        if before.server.token and not settings.server.token:
            self.warnings += ("server.token was removed, so the pages ask for no sign-in",)
        for warning in self.warnings:
            log.warning(warning)
        for section, key in (("server", "host"), ("server", "port"), ("storage", "url")):
            if getattr(getattr(settings, section), key) != getattr(getattr(first, section), key):
                self.awaiting_restart.append(f"{section}.{key}")
                log.warning("this setting needs a restart", setting=f"{section}.{key}")
        log.info("settings reloaded")

    def _reload_failed(self, why: str) -> None:
        faults.failed("config", "", why)

    def _apply_channels(self, channels: Mapping[str, ChannelSettings]) -> None:
        self._retiring = [runner for runner in self._retiring if not runner.task.done()]
        for name, runner in list(self.runners.items()):
            if name in channels and _connection_of(channels[name]) == _connection_of(runner.channel.settings):
                runner.reconfigure(self.services.settings)
            else:
                runner.stop(RETIRING_GRACE_S)
                self._retiring.append(self.runners.pop(name))
                metrics.forget_channel(name)
                faults.forget("connection", name)
                faults.forget("writes", name)
        for name, settings in channels.items():
            if name not in self.runners:
                runner = self.runners[name] = Runner(name, settings, self.services, self._by_bot)
                metrics.watch_channel(name, runner.load)

    async def _prune(self) -> None:
        while True:
            await in_thread(sweep_indexes, self.services.settings)
            await self.services.credentials.seal_all()
            await prune(self.services.database, self.services.settings.storage.retention_days)
            for folder in await sweep_uploads(self.services.database, self.services.settings):
                log.warning("uploads not deleted", folder=str(folder))
            await asyncio.sleep(PRUNE_INTERVAL_S)


def _forget_changed(kind: faults.Kind, before: Mapping[str, object], after: Mapping[str, object]) -> None:
    for name in before:
        if before[name] != after.get(name):
            faults.forget(kind, name)


def _connection_of(settings: ChannelSettings) -> list[object]:
    return [settings.type, settings.proxy, *(getattr(settings, key) for key in settings.connection_keys)]


def run(loaded: Loaded) -> int:
    """Serves until SIGTERM or SIGINT, and gives the exit code."""

    async def main() -> None:
        await Daemon(loaded).run()

    try:
        uvloop.run(main())
    except (CannotStart, StoreRefused, ToolSetupError) as error:
        print(f"draftwire: {redact_error(str(error))}", file=sys.stderr)
        return 2
    return 0
