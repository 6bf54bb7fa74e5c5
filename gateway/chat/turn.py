"""What others may know of a reply in progress, and do to it."""

import asyncio
import hashlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from gateway.agent.agent import Agent
from gateway.chat.bot import Bot
from gateway.store.records import Entry


class Turn:
    def __init__(self, bot: Bot, entry: Entry) -> None:
        self.entry, self.route, self.asker = entry, entry.message.route, entry.message.sender.id
        # The same after a restart, so that a Stop button outlives a crash.
        self.id = hashlib.sha256(bot.delivery_id(entry).encode()).hexdigest()[:12]
        self.begun = False
        self.answered = False
        self.stopped = False
        self.agent: Agent | None = None
        self._wait: asyncio.Timeout | None = None

    def stop(self) -> None:
        self.stopped = True
        if self.agent:
            self.agent.abort()
        if self._wait and not self._wait.expired():
            self._wait.reschedule(0)

    @asynccontextmanager
    async def until_stopped(self) -> AsyncIterator[None]:
        """For a long wait outside the agent: a stop leaves the block at once."""
        wait = self._wait = asyncio.timeout(0 if self.stopped else None)
        try:
            async with wait:
                yield
        except TimeoutError:
            if not wait.expired():
                raise
        finally:
            self._wait = None
