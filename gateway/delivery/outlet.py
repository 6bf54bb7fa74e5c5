"""One bot's way out: every write to its platform passes here."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import structlog

from channels.base import Channel, Op
from channels.errors import ChannelError, OutcomeUnknown, RetryAfter
from gateway import metrics
from gateway.delivery.budget import Budget

T = TypeVar("T")
LONG_PAUSE_S = 3.0
log = structlog.get_logger()


class Outlet:
    def __init__(
        self,
        channel: Channel[Any],
        store_pause: Callable[[str, float], Awaitable[None]],
        owned: Callable[[], bool] = lambda: True,
    ) -> None:
        self.channel = channel
        self.budget = Budget(channel.settings.rate_limit)
        self.lag_s = 0.0
        """How far the latest write was behind its reply."""
        self._store_pause, self._owned = store_pause, owned
        self._closed = False
        self._creating = 0

    async def call(self, op: Op, make: Callable[[], Awaitable[T]]) -> T:
        if not self._owned():
            await _until_cancelled()
        outcome = "ok"
        try:
            try:
                async with asyncio.timeout(self.channel.call_timeout_s):
                    return await make()
            except TimeoutError:
                raise OutcomeUnknown(f"no answer in {self.channel.call_timeout_s:g} s") from None
        except ChannelError as error:
            outcome = re.sub(r"\B([A-Z])", r"_\1", type(error).__name__).lower()
            if isinstance(error, RetryAfter):
                await self._pause(error)
            raise
        finally:
            metrics.PLATFORM_CALLS.labels(self.channel.name, op, outcome).inc()

    async def admit(self) -> None:
        """Returns only while new writes may begin."""
        if self._closed:
            await _until_cancelled()

    @contextmanager
    def creating(self) -> Iterator[None]:
        """Spans a send and the storing of its id, between which a stop would leave a duplicate."""
        self._creating += 1
        try:
            yield
        finally:
            self._creating -= 1

    async def close(self, timeout_s: float) -> None:
        self._closed = True
        for _ in range(int(timeout_s / 0.02)):
            if not self._creating:
                return
            await asyncio.sleep(0.02)

    async def _pause(self, error: RetryAfter) -> None:
        log.warning("rate limited", scope=error.scope, seconds=error.seconds)
        self.budget.pause(error.scope, error.seconds)
        if error.seconds >= LONG_PAUSE_S:
            await self._store_pause(error.scope, error.seconds)


async def _until_cancelled() -> None:
    # Whoever ends the bot's ownership also cancels its writers, and recovery finishes their replies.
    await asyncio.Event().wait()
