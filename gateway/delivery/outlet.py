"""One bot's way out: every write of a reply passes here."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, nullcontext
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import structlog

from channels.base import Channel, Op
from channels.errors import (
    BadMarkup,
    ChannelError,
    Forbidden,
    Gone,
    NativeRefused,
    RetryAfter,
    TooLong,
    Unchanged,
    within,
)
from channels.inbound import Route
from gateway import faults, metrics, tracing
from gateway.byte_budget import TRANSFER_BYTES, ByteBudget
from gateway.delivery.budget import Budget
from gateway.delivery.cpu import Cpu
from gateway.job import BACKGROUND_SHARE

T = TypeVar("T")
LONG_PAUSE_S = 3.0
"""A pause of this length is stored, so that it still holds after a restart."""
MAX_UPLOADS = 4
"""How many files one bot holds in memory and uploads at a time."""
SLOW_DRAFTS_FOR_S = 300.0
MAX_DRAFT_SLOWDOWN = 8
_ROUTINE = (BadMarkup, Forbidden, Gone, NativeRefused, TooLong, Unchanged)
"""The writer works around these, or they concern one chat, so they are no fault of the channel's."""
_NO_WRITES = ("typing", "find")
log = structlog.get_logger()

Unclaimed = Callable[[Route, Sequence[str]], Awaitable[list[str]]]
"""Gives those of a chat's message ids that belong to no reply in the store."""


async def _none_unclaimed(route: Route, message_ids: Sequence[str]) -> list[str]:
    return []


class Outlet:
    def __init__(
        self,
        channel: Channel[Any],
        store_pause: Callable[[str, float], Awaitable[None]],
        owned: Callable[[], bool] = lambda: True,
        unclaimed: Unclaimed = _none_unclaimed,
        cpu: Cpu | None = None,
        memory: ByteBudget | None = None,
    ) -> None:
        self.channel = channel
        self.cpu = cpu or Cpu()
        self.budget = Budget(channel.settings.rate_limit)
        self.unclaimed = unclaimed
        self.askers: Callable[[str], int] = lambda chat: 0
        """Gives how many wait for an answer in a chat. It is set once the bot has its lanes."""
        self.lag_s = 0.0
        """How far the latest write was behind its reply."""
        self._store_pause = store_pause
        self.owned = owned
        self._closed = False
        self._creating: dict[asyncio.Event, str] = {}
        """For each send under way: what tells of its end, and its chat."""
        self._claims: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._memory = memory or ByteBudget(TRANSFER_BYTES)
        self._uploads = asyncio.Semaphore(MAX_UPLOADS)
        self._background_uploads = asyncio.Semaphore(int(MAX_UPLOADS * BACKGROUND_SHARE))
        self._slowed: dict[str, tuple[int, float]] = {}
        """For each chat whose drafts are slowed: by what factor, and until when."""

    async def call(self, op: Op, make: Callable[[], Awaitable[T]]) -> T:
        if not self.owned():
            await _until_cancelled()
        outcome = "cancelled"
        timeout_s = self.channel.upload_timeout_s if op == "send_file" else self.channel.call_timeout_s
        try:
            with tracing.span(f"write {op}", {"draftwire.channel": self.channel.name}):
                result = await within(timeout_s, make())
        except ChannelError as error:
            outcome = re.sub(r"\B([A-Z])", r"_\1", type(error).__name__).lower()
            if isinstance(error, RetryAfter):
                await self._pause(error)
            elif op not in _NO_WRITES and not isinstance(error, _ROUTINE):
                faults.failed("writes", self.channel.name, f"{op}: {error}")
            raise
        except Exception as error:
            # Nothing is known about what a faulty adapter has done, so the call is not made again.
            outcome, cause = "forbidden", f"the adapter's {op} raised {type(error).__name__}; the log has the cause"
            log.exception("the adapter failed", op=op)
            faults.failed("writes", self.channel.name, cause)
            raise Forbidden(cause) from None
        else:
            outcome = "ok"
            if op not in _NO_WRITES:
                faults.worked("writes", self.channel.name)
            return result
        finally:
            metrics.PLATFORM_CALLS.labels(self.channel.name, op, outcome).inc()

    def is_crowded(self, route: Route) -> bool:
        """Whether the chat's limit has no calls to spare for drafts and notices."""
        askers = self.askers(route.chat)
        return askers > 1 and self.budget.is_crowded(self.channel.limits("send", route), askers)

    async def admit(self) -> None:
        """Returns only while new writes may begin."""
        if self._closed or not self.owned():
            await _until_cancelled()

    @contextmanager
    def creating(self, route: Route) -> Iterator[None]:
        """Spans a send and the storing of its id, between which a stop would leave a duplicate."""
        ended = asyncio.Event()
        self._creating[ended] = route.chat
        try:
            yield
        finally:
            del self._creating[ended]
            ended.set()

    @asynccontextmanager
    async def claiming(self, route: Route) -> AsyncIterator[None]:
        """Inside it, `unclaimed` is right about the messages that were seen before, and no other reply takes one."""
        async with self._claims.setdefault(route.chat, asyncio.Lock()):
            for ended in [ended for ended, chat in self._creating.items() if chat == route.chat]:
                await ended.wait()
            yield

    @asynccontextmanager
    async def uploading(self, size: int, chat: str, *, background: bool) -> AsyncIterator[None]:
        """Held from before a file is loaded until its call has ended."""
        # A script that posts to many chats has one share.
        share = self._memory.hold(size, "" if background else chat)
        async with self._background_uploads if background else nullcontext(), share, self._uploads:
            yield

    def slow_drafts(self, chat: str, pause_s: float) -> None:
        """Halves a chat's pace for a while. A 429 on an edit shows that its real limit is below the declared one."""
        now = asyncio.get_running_loop().time()
        factor = min(2 * self.draft_slowdown(chat), MAX_DRAFT_SLOWDOWN)
        self._slowed = {other: (by, until) for other, (by, until) in self._slowed.items() if until > now}
        self._slowed[chat] = factor, now + pause_s + SLOW_DRAFTS_FOR_S

    def draft_slowdown(self, chat: str) -> int:
        factor, until = self._slowed.get(chat, (1, 0.0))
        return factor if asyncio.get_running_loop().time() < until else 1

    async def close(self, timeout_s: float) -> None:
        """Admits no more writes, and waits for the sends that are under way."""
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
