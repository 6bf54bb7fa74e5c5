"""Which replica owns which bot. With SQLite there is one process, and it owns them all.

With PostgreSQL, each replica runs one short transaction twice a second, called a beat. A beat says that the replica is
alive, renews its leases, claims free bots up to its share, and finds the bots that it should hand to a replica with
fewer. Each claim raises the lease's epoch, by which the store refuses the writes of an earlier owner.
"""

import asyncio
import json
import math
import secrets
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from sqlalchemy import Connection, Double, cast, func, select, text

from gateway import faults
from gateway.store.database import Database
from gateway.store.scope import insert_new, upsert
from gateway.store.tables import leases, replicas

LEASE_S = 4.0
BEAT_S = 0.5
LEAVE_S = 0.5
NOW = cast(func.extract("epoch", func.clock_timestamp()), Double)
# A replica that freezes just after preparing a statement counts as active, so PostgreSQL's timeout for idle
# transactions never frees its locks. After the same time, this ends such a session if it holds up a claim or any other
# transaction. A claim skips a locked lease, and so is never seen to wait.
_END_FROZEN_SESSIONS = text("""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user AND state = 'active' AND wait_event = 'ClientRead'
      AND state_change < clock_timestamp() - interval '3 seconds'
      AND pid IN (
        SELECT pid FROM pg_locks WHERE relation = CAST('leases' AS regclass)
        UNION ALL SELECT unnest(pg_blocking_pids(pid)) FROM pg_locks WHERE NOT granted
      )
""")


@dataclass(slots=True)
class Lease:
    epoch: int | None = None
    deadline: float = math.inf
    """By `time.monotonic()`. Never later than the moment at which another replica may take over."""
    renewed_at: float = -math.inf
    """By the same clock. A call that had ended by then cannot have come after another owner's."""
    release: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when the holder should let the bot go: here when it has more than its share, and by the holder to stop."""
    on_change: Callable[[], None] = lambda: None

    def valid(self) -> bool:
        return time.monotonic() < self.deadline


@dataclass(frozen=True, slots=True)
class _Beat:
    began_at: float
    epochs: dict[str, int]
    """Of the bots that this replica holds."""
    surplus: list[str]
    """The bots that it should hand over."""
    wanted_by_others: set[str]


class Leases:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._replica = secrets.token_hex(8)
        self._wanted: dict[str, asyncio.Future[Lease]] = {}
        self._wanted_by_others: set[str] = set()

    def is_wanted_elsewhere(self, bot: str) -> bool:
        """Whether another replica owned the bot or stood by for it at the latest beat."""
        return bot in self._wanted_by_others

    @asynccontextmanager
    async def hold(self, bot: str) -> AsyncIterator[Lease]:
        """Waits until this replica owns the bot."""
        if not self._database.shared:
            yield Lease()
            return
        self._wanted[bot] = asyncio.get_running_loop().create_future()
        try:
            yield await self._wanted[bot]
        finally:
            del self._wanted[bot]

    async def run(self) -> None:
        """Renews, claims and releases until cancelled."""
        if not self._database.shared:
            return
        try:
            while True:
                self._apply(await self._database.run(self._beat, urgent=True))
                await asyncio.sleep(BEAT_S)
        finally:
            with suppress(*self._database.outages):
                async with asyncio.timeout(LEAVE_S):
                    await self._database.attempt(self._leave, urgent=True)

    def _held(self) -> dict[str, Lease]:
        return {bot: claim.result() for bot, claim in self._wanted.items() if claim.done() and not claim.cancelled()}

    def _beat(self, db: Connection) -> _Beat:
        began_at, wanted, held = time.monotonic(), sorted(self._wanted), self._held()
        db.execute(_END_FROZEN_SESSIONS)
        mine = leases.c.holder == self._replica
        me = {"id": self._replica, "bots": json.dumps(wanted), "expires_at": NOW + LEASE_S}
        # The status page of a replica that stands by must show that the owner is down.
        outages = {name: [each.cause, each.failed_at] for name, each in faults.failing("connection").items()}
        me["outages"] = json.dumps(outages)
        db.execute(upsert(db, replicas, "bots", "outages", "expires_at").values(me))
        db.execute(replicas.delete().where(replicas.c.expires_at < NOW - 3600))
        # Leases that were let go since the last beat are freed, and the rest are renewed.
        db.execute(leases.update().where(mine, leases.c.bot.not_in(held)).values(holder="", expires_at=0))
        renewal = leases.update().where(mine).values(expires_at=NOW + LEASE_S).returning(leases.c.bot, leases.c.epoch)
        epochs = {row.bot: row.epoch for row in db.execute(renewal)}

        alive = db.execute(select(replicas).where(replicas.c.expires_at > NOW, replicas.c.id != self._replica))
        others = {row.id: set(json.loads(row.bots)) for row in alive}
        holders = {row.bot: row.holder for row in db.execute(select(leases).where(leases.c.expires_at > NOW))}
        share = math.ceil(len(set(wanted).union(*others.values())) / (len(others) + 1))
        loads = Counter(holders.values())
        wanted_elsewhere = {bot for replica, bots in others.items() if loads[replica] < share for bot in bots}

        for bot in wanted:
            # A replica goes past its share only for a bot that no replica with room wants.
            if bot not in holders and bot not in held and (len(epochs) < share or bot not in wanted_elsewhere):
                epochs |= self._claim(db, bot)
        surplus = sorted(wanted_elsewhere.intersection(epochs))[: max(0, len(epochs) - share)]
        return _Beat(began_at, epochs, surplus, set().union(*others.values()))

    def _claim(self, db: Connection, bot: str) -> dict[str, int]:
        first = {"bot": bot, "holder": "", "epoch": 0, "expires_at": 0}
        db.execute(insert_new(db, leases), first)
        # FOR UPDATE conflicts with the lock that each of the old owner's transactions holds; a renewal does not.
        free = select(leases.c.bot).where(leases.c.bot == bot, leases.c.expires_at <= NOW)
        if not db.scalar(free.with_for_update(skip_locked=True)):
            return {}
        claim = leases.update().where(leases.c.bot == bot).returning(leases.c.epoch)
        taken = claim.values(holder=self._replica, epoch=leases.c.epoch + 1, expires_at=NOW + LEASE_S)
        return {bot: db.execute(taken).scalar_one()}

    def _apply(self, beat: _Beat) -> None:
        self._wanted_by_others = beat.wanted_by_others
        for bot, claim in self._wanted.items():
            if bot in beat.epochs and not claim.done():
                claim.set_result(Lease(beat.epochs[bot], beat.began_at + LEASE_S))
        for bot, lease in self._held().items():
            kept = lease.valid() and beat.epochs.get(bot) == lease.epoch
            lease.deadline = beat.began_at + LEASE_S if kept else 0
            if kept:
                lease.renewed_at = beat.began_at
            if bot in beat.surplus:
                lease.release.set()
            lease.on_change()

    def _leave(self, db: Connection) -> None:
        db.execute(replicas.delete().where(replicas.c.id == self._replica))
        db.execute(leases.update().where(leases.c.holder == self._replica).values(holder="", expires_at=0))
