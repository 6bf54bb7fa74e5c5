"""Keeps one channel connected, and knows how healthy it is. This is the `Sink` that an adapter feeds."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import structlog
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type

from channels.base import Channel
from channels.caching import remember
from channels.errors import ChannelError, Misconfigured, Unavailable, within
from channels.inbound import Edit, Event, Inbound, Route, Sender
from config.language import speaking
from gateway import faults
from gateway.bots.owned import OwnedBot
from gateway.commands.table import menu
from gateway.delivery.retrying import pause_s
from gateway.inbox.dispatcher import Submitter, jobs_of
from gateway.inbox.intake import Intake
from gateway.settings import BotSettings
from gateway.store.bot_store import BotStore
from gateway.store.counters import DAY_S
from gateway.store.database import Database
from gateway.store.errors import LeaseLost
from gateway.store.platform_state import bot_named
from gateway.store.signals import Signals
from gateway.tasks import Tasks

T = TypeVar("T")
OPEN_TIMEOUT_S = 30.0
MISCONFIGURED_RETRY_S = 300.0
"""The owner may mend such a fault on the platform's side, so it is tried again. Trying often can get a bot banned."""
MAX_CLOCK_ERROR_S = 60.0
CATCH_UP_CONVERSATIONS = 200
CATCH_UP_ACTIVE_WITHIN_S = 30 * DAY_S
CATCH_UP_TIMEOUT_S = 120.0
"""For one conversation, which may take several calls."""
MAX_EARLY_EDITS = 100
log = structlog.get_logger()


class Connection:
    # These are there once the channel has been opened.
    store: BotStore
    submitter: Submitter
    _intake: Intake

    def __init__(
        self,
        channel: Channel[Any],
        settings: BotSettings,
        database: Database,
        signals: Signals,
        check_lease: Callable[[], None],
    ) -> None:
        self.channel = channel
        self.is_open = False
        self.tasks = Tasks()
        self._settings = settings
        self._database = database
        self._signals = signals
        self._check_lease = check_lease
        self._alive_at: float | None = None
        self._failures = 0
        self._fetching: asyncio.Task[None] | None = None
        self._early_edits: dict[tuple[str, str], str] = {}
        """The new words of messages that were edited during the search for missed ones, by chat and message."""
        self._storing_missed = asyncio.Lock()

    @property
    def connected(self) -> bool:
        limit = self.channel.silence_limit_s
        return self._alive_at is not None and (limit is None or time.monotonic() - self._alive_at < limit)

    async def open(self) -> None:
        async def attempt() -> str:
            async with asyncio.timeout(OPEN_TIMEOUT_S):
                return await self.channel.open()

        bot = f"{self.channel.settings.type}:{await self._persist(attempt)}"
        if bot == f"{self.channel.settings.type}:":
            channels = {**self._settings.root.channels, self.channel.name: self.channel.settings}
            bot = await self._database.run(lambda db: bot_named(db, self.channel.name, channels))
        if abs(ahead_s := self.channel.clock_ahead_s) > MAX_CLOCK_ERROR_S:
            log.warning("this machine's clock differs from the platform's", ahead_s=round(ahead_s))
        self.store = BotStore(self._database, bot)
        self.submitter = Submitter(self.store.inbox, partial(self._signals.send, jobs_of(bot)))
        self._intake = Intake(self.channel, self.store, self._settings, self.submitter)
        self.is_open = True

    def deliver_to(self, bot: OwnedBot | None) -> None:
        """From now on, new jobs go straight to this bot. With None they are only stored."""
        self.submitter.dispatcher = bot.dispatcher if bot else None
        self._intake.budget = bot.outlet.budget if bot else None

    async def listen(self) -> None:
        async def attempt() -> None:
            with speaking(self._settings.root.language_of(self.channel.settings)):
                await self.channel.listen(self, menu(self.channel.settings, self._settings.root.tools))
            raise ChannelError("the connection ended")

        try:
            await self._persist(attempt)
        finally:
            self._alive_at = None

    async def receive(self, *events: Event) -> None:
        if self._intake.catching_up and (edits := [each.message for each in events if isinstance(each, Edit)]):
            # An edit finds nothing to change if it overtakes its message, which may have been fetched just before it.
            async with self._storing_missed:
                for edit in edits:
                    remember(self._early_edits, _identity(edit), edit.text, MAX_EARLY_EDITS)
        await self._intake.receive(*events)

    async def admits(self, route: Route, sender: Sender) -> bool:
        return await self._intake.admits_invitation(route, sender)

    def alive(self) -> None:
        if self._alive_at is None:
            log.info("channel connected", channel=self.channel.name)
            faults.worked("connection", self.channel.name)
        self._alive_at = time.monotonic()
        self._failures = 0
        self._check_lease()
        if (task := asyncio.current_task()) and task.cancelling():
            # The lease is lost. Its cancellation would arrive at the next wait, after another poll had been sent.
            raise asyncio.CancelledError

    def disconnected(self, cause: str) -> None:
        self._alive_at = None
        faults.failed("connection", self.channel.name, cause)
        log.error("channel is down", channel=self.channel.name, cause=cause)

    def catch_up(self) -> None:
        intake = self._intake
        intake.catching_up += 1
        if self._fetching:
            # No cursor has moved since it began, so the new search covers it.
            self._fetching.cancel()
        self._fetching = self.tasks.spawn(self._fetch_missed())
        self._fetching.add_done_callback(lambda _: setattr(intake, "catching_up", intake.catching_up - 1))

    async def _persist(self, attempt: Callable[[], Awaitable[T]]) -> T:
        return await AsyncRetrying(retry=retry_if_exception_type(Exception), wait=self._after_failure)(attempt)

    def _after_failure(self, state: RetryCallState) -> float:
        """Reports the failure, and gives the wait before the next attempt."""
        error = state.outcome.exception() if state.outcome else None
        self.disconnected(str(error) or type(error).__name__)
        if not isinstance(error, ChannelError | TimeoutError):
            log.error("internal error", channel=self.channel.name, exc_info=error)
        # The count is ours and not tenacity's, because a sign of life in the middle of an attempt resets it.
        self._failures += 1
        return MISCONFIGURED_RETRY_S if isinstance(error, Misconfigured) else pause_s(error, self._failures - 1)

    async def _fetch_missed(self) -> None:
        """A conversation that cannot be read just now goes to the back, until what it missed would be too old."""
        began_at, max_age_s = time.time(), self._settings.root.recovery.max_age_s
        conversations = self.store.conversations
        waiting = deque(await conversations.cursors(began_at - CATCH_UP_ACTIVE_WITHIN_S, CATCH_UP_CONVERSATIONS))
        not_before = began_at - self.channel.clock_ahead_s - max_age_s
        failures = 0
        while waiting and (budget := self._intake.budget):
            route, cursor = waiting.popleft()
            try:
                async with budget.spend(self.channel.catch_up_limits):
                    missed = await within(CATCH_UP_TIMEOUT_S, self.channel.missed(route, cursor, not_before))
                await self._receive_missed(missed)
                failures = 0
            except ChannelError as error:
                log.warning("missed messages not fetched", channel=self.channel.name, chat=route.chat, cause=str(error))
                if error.transient and time.time() < began_at + max_age_s:
                    waiting.append((route, cursor))
                    await asyncio.sleep(pause_s(error, failures))
                    failures += 1
            except Exception:
                # One conversation's odd payload must not cost the others their missed messages.
                log.exception("internal error", channel=self.channel.name, chat=route.chat)
        self._early_edits.clear()

    async def _receive_missed(self, missed: Sequence[Inbound]) -> None:
        async with self._storing_missed:
            reworded = [replace(each, text=self._early_edits.get(_identity(each), each.text)) for each in missed]
            await self._intake.receive(*reworded)


def _identity(message: Inbound) -> tuple[str, str]:
    return message.route.chat, message.id


_NOT_THE_OWNER = "this process does not own the bot"


class StoredState:
    """The `State` that an adapter is given."""

    def __init__(self, store: BotStore, *, owned: bool) -> None:
        """An owner's `store` carries the epoch of its lease, so that nothing is written once the lease is lost."""
        self._platform = store.platform
        self._owned = owned

    async def read(self, key: str) -> str | None:
        try:
            return await self._platform.read(key)
        except LeaseLost:
            raise Unavailable(_NOT_THE_OWNER) from None

    async def write(self, values: Mapping[str, str | None], keep_s: float | None = None) -> None:
        if not self._owned:
            raise Unavailable(_NOT_THE_OWNER)
        try:
            await self._platform.write(values, keep_s)
        except LeaseLost:
            raise Unavailable(_NOT_THE_OWNER) from None
