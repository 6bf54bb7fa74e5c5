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
from config.schema.root import Settings
from gateway import faults
from gateway.bots.connection import Connection, StoredState
from gateway.bots.late_calls import SEND_WAIT_S, report_late_calls
from gateway.bots.listening import Listening
from gateway.bots.owned import OwnedBot
from gateway.bots.services import Services
from gateway.inbox.dispatcher import jobs_of
from gateway.job import Question
from gateway.settings import BotSettings
from gateway.store.bot_store import BotStore
from gateway.store.errors import LeaseLost, StoreDamaged
from gateway.store.leases import Lease
from gateway.store.platform_state import CHANNEL_NAME
from gateway.tasks import Tasks, keep_running

State = Literal["connecting", "connected", "standby", "down", "stopping"]
FAULT_PAUSE_S = 10.0
CLOSING_S = 0.7
"""How long a stop waits for a send that is under way, and again for the store."""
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


@dataclass(slots=True)
class _Ownership:
    """This replica's hold on the bot."""

    lease: Lease
    bot: OwnedBot


class Runner:
    def __init__(self, name: str, settings: ChannelSettings, services: Services, peers: dict[str, "Runner"]) -> None:
        """`peers` holds this process's runners by bot, so that no bot is served twice."""
        self.channel = create_channel(name, settings)
        self.memory = services.memory
        self.settings = BotSettings(self.channel, services.settings)
        self.connection = Connection(
            self.channel, self.settings, services.database, services.signals, self._watch_lease
        )
        self._services = services
        self._peers = peers
        self._listening = Listening(self.connection, services.leases)
        self._owned: _Ownership | None = None
        self._standing_by = False
        self._stop_by: float | None = None
        self._lapse: asyncio.TimerHandle | None = None
        self._reports = Tasks()
        self.task = asyncio.create_task(keep_running(f"channel {name}", self._run))

    def reconfigure(self, settings: Settings) -> None:
        self.settings.replace(settings)
        if bot := self.bot:
            bot.outlet.budget.rescale(self.channel.settings.rate_limit)
            bot.lanes.advance()
            bot.store.schedules.changed.set()

    def stop(self, grace_s: float) -> None:
        """Starts no more jobs, and gives replies `grace_s` to finish. `task` ends when it is done."""
        self._stop_by = min(self._stop_by or math.inf, time.monotonic() + grace_s)
        if self._owned:
            self._owned.lease.release.set()
        elif not self.task.cancelling():
            self.task.cancel()

    @property
    def stopping(self) -> bool:
        return self._stop_by is not None

    @property
    def bot(self) -> OwnedBot | None:
        """For as long as this process owns it."""
        return self._owned.bot if self._owned else None

    def load(self) -> tuple[int, int]:
        """How many jobs run, and how many wait."""
        return (len(self.bot.lanes.running()), self.bot.lanes.waiting) if self.bot else (0, 0)

    def health(self) -> Health:
        fault = faults.record_of("connection", self.channel.name)
        error = fault.cause
        if not self._owned and self.stopping:
            return Health("stopping", error)
        if not self._owned:
            return Health("standby" if self._standing_by else "down" if fault.failing else "connecting", error)
        lanes, outlet = self._owned.bot.lanes, self._owned.bot.outlet
        state: State = "connected"
        if lanes.paused:
            # A replica that hands a bot over still takes its webhooks.
            state = "stopping" if self.stopping else "standby"
        elif not self.connection.connected:
            state = "down" if fault.failing else "connecting"
        return Health(state, error, *self.load(), outlet.budget.usage(), outlet.lag_s)

    async def _run(self) -> None:
        structlog.contextvars.bind_contextvars(channel=self.channel.name)
        try:
            await self.connection.open()
            bot_id = self.connection.store.bot
            await self._take_over(bot_id)
            while not self.stopping:
                self._standing_by = True
                self.channel.state = StoredState(BotStore(self._services.database, bot_id), owned=False)
                async with self._services.leases.hold(bot_id) as lease:
                    self._standing_by = False
                    await self._own(lease, bot_id)
        except Exception as error:
            self.connection.disconnected(f"internal error: {error}")
            if not self.stopping:
                raise
        finally:
            self._standing_by = False
            await self._listening.close()
            for bot in [bot for bot, runner in self._peers.items() if runner is self]:
                del self._peers[bot]
            await self._reports.close(grace_s=SEND_WAIT_S + CLOSING_S)
            await self._close_channel()

    async def _close_channel(self) -> None:
        """An adapter that fails or hangs here must not keep the process from stopping."""
        try:
            async with asyncio.timeout(self.channel.call_timeout_s):
                await self.channel.close()
        except Exception:
            log.exception("the adapter failed", op="close")

    async def _take_over(self, bot: str) -> None:
        while peer := self._peers.get(bot):
            if peer.stopping:
                # The same bot on a new connection: recovery carries its replies over.
                peer.stop(0)
            else:
                self.connection.disconnected(f"channel {peer.channel.name} is the same bot; remove one of the two")
            await asyncio.wait([peer.task])
        self._peers[bot] = self

    async def _own(self, lease: Lease, bot_id: str) -> None:
        store = BotStore(self._services.database, bot_id, lease.epoch)
        bot = OwnedBot(self.channel, self.settings, self._services, store, self.connection.submitter, lease.valid)
        self.channel.state = StoredState(store, owned=True)
        owned = self._owned = _Ownership(lease, bot)
        if lease.epoch is not None:
            log.info("lease taken", epoch=lease.epoch)
            lease.on_change = self._watch_lease
            self._watch_lease()
        serving = self.connection.tasks.spawn(self._serve(owned))
        serving.add_done_callback(lambda _: lease.release.set())
        try:
            await lease.release.wait()
            bot.lanes.paused = True
            self.connection.deliver_to(None)
            is_orderly = not serving.done() and self.channel.name in self._services.settings.channels
            await self.connection.tasks.close()
            if not (is_orderly and self.channel.overlaps_listeners):
                await self._listening.stop()
            await self._drain(lease, bot)
            if lease.epoch is not None:
                self._listening.hand_over(bot_id, BotStore(self._services.database, bot_id).platform, lease.epoch)
        finally:
            self.connection.deliver_to(None)
            bot.halt()
            await bot.tasks.close()
            if bot.courier.cut_off:
                # It runs beside the next ownership, which need not wait for it.
                store = BotStore(self._services.database, bot_id)
                self._reports.spawn(report_late_calls(store, bot.courier.cut_off, lease.renewed_at))
            await self.connection.tasks.close()
            if lease.valid():
                cut_short = [each.job for each in bot.lanes.running() if isinstance(each.job, Question)]
                with suppress(TimeoutError):
                    async with asyncio.timeout(CLOSING_S):
                        await bot.store.inbox.refund_attempts(cut_short)
            self._owned = None

    async def _serve(self, owned: _Ownership) -> None:
        """When it ends, the bot is released and then taken up afresh."""
        try:
            await owned.bot.store.platform.write({CHANNEL_NAME: self.channel.name})
            has_new_jobs = self._services.signals.watch(jobs_of(owned.bot.store.bot))
            await owned.bot.recover()
            # The jobs from before have been taken up, so new ones can follow them in order.
            if not owned.bot.lanes.paused:
                self.connection.deliver_to(owned.bot)
            await owned.bot.dispatcher.first_scan()
            self.connection.tasks.spawn(self._listening.start(owned.bot.store.platform, owned.lease.epoch))
            self.connection.tasks.spawn(keep_running("schedules", owned.bot.scheduler.run))
            while True:
                await self._services.signals.wait(has_new_jobs)
                await owned.bot.dispatcher.scan()
        except LeaseLost:
            # A suspended machine's clock may say that the lease still holds.
            owned.lease.deadline = 0
            self._watch_lease()
        except Exception as error:
            log.exception("internal error")
            cause = str(error) if isinstance(error, StoreDamaged) else type(error).__name__
            self.connection.disconnected(f"the inbox cannot be read: {cause}")
            await asyncio.sleep(FAULT_PAUSE_S)

    async def _drain(self, lease: Lease, bot: OwnedBot) -> None:
        hand_over_by = time.monotonic() + self._services.settings.recovery.shutdown_grace_s
        while bot.tasks.is_busy and lease.valid() and time.monotonic() < (self._stop_by or hand_over_by):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        await bot.outlet.close(CLOSING_S)

    def _watch_lease(self) -> None:
        """Ends all work the moment that the lease runs out, before any task can start another call."""
        if self._lapse:
            self._lapse.cancel()
        if not self._owned or self._owned.lease.epoch is None or self._owned.bot.tasks.closing:
            return
        lease, bot = self._owned.lease, self._owned.bot
        if lease.valid():
            self._lapse = asyncio.get_running_loop().call_later(lease.deadline - time.monotonic(), self._watch_lease)
            return
        log.warning("lease lost", channel=self.channel.name, epoch=lease.epoch)
        self.connection.deliver_to(None)
        bot.halt()
        self.connection.tasks.cancel()
        self._listening.cancel()
        lease.release.set()
