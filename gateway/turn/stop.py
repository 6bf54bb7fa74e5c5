"""How `/stop` reaches a running job, whatever stage it is in."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

from channels.inbound import Inbound
from gateway.turn.shares import Seat


class StopScope:
    def __init__(self) -> None:
        self.stopped = False
        self.superseded = False
        """It was stopped because its question changed, and will be answered again in the same chat messages."""
        self.ran_tools: Callable[[], bool] = lambda: False
        """Whether its work may have had effects, so that it must not be begun again unasked."""
        self.question: tuple[Inbound, ...] = ()
        """All the parts of the question that is being answered, once that is known."""
        self.seat: Seat | None = None
        """Its part of its author's share. Only a person's question has one."""
        self._is_edited = False
        self._open_requests = 0
        self._timeout: asyncio.Timeout | None = None

    def stop(self) -> None:
        self.stopped = True
        if self._timeout and not self._timeout.expired():
            self._timeout.reschedule(0)

    def supersede(self) -> None:
        if not self.stopped and not self.ran_tools():
            self.superseded = True
            self.stop()

    def mark_edited(self) -> None:
        """Nobody may approve what the old wording asked for, so the job stops at its open request or its next one."""
        self._is_edited = True
        if self._open_requests:
            self.stop()

    @contextmanager
    def asking(self) -> Iterator[None]:
        """A request for approval is open during the block."""
        if self._is_edited:
            self.stop()
        self._open_requests += 1
        try:
            yield
        finally:
            self._open_requests -= 1

    @asynccontextmanager
    async def until_stopped(self) -> AsyncIterator[None]:
        """A stop cancels whatever the block is waiting for, and the code after the block goes on."""
        timeout = asyncio.timeout(0 if self.stopped else None)
        try:
            async with timeout:
                self._timeout = timeout
                yield
        except TimeoutError:
            if not timeout.expired():
                raise
        finally:
            self._timeout = None
