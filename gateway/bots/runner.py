"""One channel's life: connect, own the bot, recover, serve, and let go in good order."""

import asyncio
import math
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import structlog

from channels.registry import create_channel
from config.schema.channels import ChannelSettings
from gateway import metrics
from gateway.bots.connection import Connection
from gateway.chat.bot import Bot
from gateway.chat.intake import Intake
from gateway.chat.orchestrator import Orchestrator
from gateway.store.errors import LeaseLost
from gateway.store.journal import Journal
from gateway.store.leases import Lease
from gateway.turn.services import Services

State = Literal["connecting", "connected", "standby", "down", "stopping"]
SHARED_SCAN_S = 0.2
"""How soon the owner sees a webhook that landed on another replica."""
SOLE_SCAN_S = 10.0
LAST_WORDS_S = 0.7
log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Health:
    state: State
    last_error: str | None
    in_flight: int = 0
    waiting: int = 0
    budget_use: float = 0.0
    lag_s: float = 0.0

    @property
    def ready(self) -> bool:
        return self.state in ("connected", "standby")


class Runner:
    def __init__(self, name: str, settings: ChannelSettings, services: Services, peers: dict[str, "Runner"]) -> None:
        """`peers` holds this process's runners by bot, so that no bot is served twice."""
        self.channel = create_channel(name, settings)
        self.connection = Connection(self.channel, services)
        self._services, self._peers = services, peers
        self._serving: tuple[Lease, Bot, Orchestrator] | None = None
        self._standing_by = False
        self._stop_by: float | None = None
        self._lapse: asyncio.TimerHandle | None = None
        metrics.IN_FLIGHT.labels(name).set_function(lambda: self.health().in_flight)
        metrics.QUEUE_DEPTH.labels(name).set_function(lambda: self.health().waiting)
        self.task = asyncio.create_task(self._run())

    def reconfigure(self, settings: ChannelSettings) -> None:
        self.channel.settings = settings
        if self._serving:
            self._serving[1].outlet.budget.rescale(settings.rate_limit)

    def stop(self, grace_s: float) -> None:
        """Stops intake now, and gives replies `grace_s` to finish. `task` ends when it is done."""
        self._stop_by = min(self._stop_by or math.inf, time.monotonic() + grace_s)
        if self._serving:
            self._serving[0].surplus.set()
        elif not self.task.cancelling():
            self.task.cancel()

    @property
    def stopping(self) -> bool:
        return self._stop_by is not None

    @property
    def bot(self) -> Bot | None:
        """For as long as this process owns it."""
        return self._serving[1] if self._serving else None

    def health(self) -> Health:
        error = self.connection.last_error
        if not self._serving:
            return Health("standby" if self._standing_by else "down" if error else "connecting", error)
        _, bot, orchestrator = self._serving
        state: State = "connected"
        if orchestrator.draining:
            # A replica that hands a bot over still takes its webhooks.
            state = "stopping" if self.stopping else "standby"
        elif not self.connection.connected:
            state = "down" if error else "connecting"
        in_flight, outlet = len(orchestrator.running()), bot.outlet
        return Health(state, error, in_flight, orchestrator.waiting, outlet.budget.usage(), outlet.lag_s)

    async def _run(self) -> None:
        structlog.contextvars.bind_contextvars(channel=self.channel.name)
        try:
            intake = await self.connection.open()
            await self._succeed(intake.journal.bot)
            while not self.stopping:
                self._standing_by = True
                async with self._services.leases.hold(intake.journal.bot) as lease:
                    self._standing_by = False
                    await self._own(lease, intake)
        except Exception as error:
            log.exception("internal error")
            self.connection.disconnected(f"internal error: {error}")
        finally:
            self._standing_by = False
            for bot in [bot for bot, runner in self._peers.items() if runner is self]:
                del self._peers[bot]
            await self.channel.close()

    async def _succeed(self, bot: str) -> None:
        while peer := self._peers.get(bot):
            if peer.stopping:
                # The same bot on a new connection: recovery carries its replies over.
                peer.stop(0)
            else:
                self.connection.disconnected(f"channel {peer.channel.name} is the same bot; remove one of the two")
            await asyncio.wait([peer.task])
        self._peers[bot] = self

    async def _own(self, lease: Lease, intake: Intake) -> None:
        journal = Journal(self._services.database, intake.journal.bot, lease.epoch)
        bot = Bot(self.channel, self._services, journal, lease.valid)
        orchestrator = Orchestrator(bot)
        self._serving = lease, bot, orchestrator
        if lease.epoch is not None:
            log.info("lease taken", epoch=lease.epoch)
            lease.on_change = self.connection.on_life = self._watch_lease
            self._watch_lease()
        serving = self.connection.tasks.spawn(self._serve(orchestrator, intake))
        serving.add_done_callback(lambda _: lease.surplus.set())
        try:
            await lease.surplus.wait()
            orchestrator.draining, intake.dispatch = True, None
            await self.connection.tasks.close()
            await self._drain(lease, bot)
        finally:
            bot.closing, intake.dispatch = True, None
            await bot.tasks.close()
            await self.connection.tasks.close()
            if lease.valid():
                with suppress(TimeoutError):
                    async with asyncio.timeout(LAST_WORDS_S):
                        await journal.forgive([turn.entry for turn in orchestrator.running() if turn.begun])
            self._serving = None

    async def _serve(self, orchestrator: Orchestrator, intake: Intake) -> None:
        """When it ends the bot is let go, and taken up afresh."""
        try:
            await orchestrator.recover()
            intake.dispatch = orchestrator.dispatch
            self.connection.tasks.spawn(self.connection.listen())
            while True:
                await orchestrator.scan()
                await asyncio.sleep(SHARED_SCAN_S if self._services.database.shared else SOLE_SCAN_S)
        except LeaseLost:
            return
        except Exception as error:
            log.exception("internal error")
            self.connection.disconnected(f"the inbox cannot be read: {type(error).__name__}")
            await asyncio.sleep(SOLE_SCAN_S)

    async def _drain(self, lease: Lease, bot: Bot) -> None:
        hand_over_by = time.monotonic() + self._services.settings.recovery.shutdown_grace_s
        while bot.tasks and lease.valid() and time.monotonic() < (self._stop_by or hand_over_by):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        await bot.outlet.close(LAST_WORDS_S)

    def _watch_lease(self) -> None:
        """Ends all work the moment that the lease runs out, before any task can start another call."""
        if self._lapse:
            self._lapse.cancel()
        if not self._serving or self._serving[1].closing:
            return
        lease, bot, _ = self._serving
        if lease.valid():
            self._lapse = asyncio.get_running_loop().call_later(lease.deadline - time.monotonic(), self._watch_lease)
            return
        log.warning("lease lost", channel=self.channel.name, epoch=lease.epoch)
        bot.closing = True
        bot.tasks.cancel()
        self.connection.tasks.cancel()
        lease.surplus.set()
