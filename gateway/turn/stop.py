"""How `/stop` reaches a running job, whatever stage it is in."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from channels.inbound import Inbound


class StopScope:
    def __init__(self) -> None:
        self.stopped = False
        self.superseded = False
        """It was stopped because its question changed, and will be answered again in the same chat messages."""
        self.ran_tools = False
        """Its work may have had effects, so it must not be begun again unasked."""
        self.question: tuple[Inbound, ...] = ()
        """All the parts of the question that is being answered, once that is known."""
        self._timeout: asyncio.Timeout | None = None

    def stop(self) -> None:
        self.stopped = True
        if self._timeout and not self._timeout.expired():
            self._timeout.reschedule(0)

    def supersede(self) -> None:
        if not self.stopped and not self.ran_tools:
            self.superseded = True
            self.stop()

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
