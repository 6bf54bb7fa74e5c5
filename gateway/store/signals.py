"""Tells whoever waits for some rows that they have changed, on any replica.

A signal can be lost, so whoever waits also looks now and then. It looks often until this replica has heard a signal of
its own, which it never does behind a pooler that shares its connections.
"""

import asyncio
import secrets
from contextlib import suppress
from weakref import WeakValueDictionary

from sqlalchemy import func, select

from gateway.store.database import TIMEOUT_S, Database, Postgres
from gateway.tasks import wait_at_most

CHANNEL = "draftwire"
FAST_POLL_S = 0.2
SLOW_POLL_S = 1.0
PROBE_S = 5.0


class Signals:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._events: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()
        self._works = not database.shared

    def watch(self, topic: str) -> asyncio.Event:
        """Set at each signal on this topic, for as long as the caller holds it."""
        return self._events.setdefault(topic, asyncio.Event())

    async def wait(self, changed: asyncio.Event) -> None:
        """Returns when it is worth looking again."""
        await wait_at_most(changed, SLOW_POLL_S if self._works else FAST_POLL_S)
        changed.clear()

    async def send(self, topic: str) -> None:
        """Call it once the change is committed."""
        if not self._wake(topic) and self._database.shared:
            await self._notify(topic)

    async def run(self) -> None:
        """Listens to the other replicas until it is cancelled."""
        while isinstance(database := self._database, Postgres):
            with suppress(*database.outages):
                await self._listen(database)
            self._works = False
            await asyncio.sleep(PROBE_S)

    async def _listen(self, database: Postgres) -> None:
        connection = await database.connect()
        try:
            async with asyncio.timeout(TIMEOUT_S):
                await connection.add_listener(CHANNEL, lambda *signal: self._wake(signal[-1]))
            echo = self.watch(probe := f"probe/{secrets.token_hex(8)}")
            while not connection.is_closed():
                echo.clear()
                await self._notify(probe)
                await wait_at_most(echo, SLOW_POLL_S)
                self._works = echo.is_set()
                await asyncio.sleep(PROBE_S)
        finally:
            connection.terminate()

    async def _notify(self, topic: str) -> None:
        with suppress(*self._database.outages):
            await self._database.attempt(lambda db: db.execute(select(func.pg_notify(CHANNEL, topic))))

    def _wake(self, topic: str) -> bool:
        if event := self._events.get(topic):
            event.set()
        return event is not None
