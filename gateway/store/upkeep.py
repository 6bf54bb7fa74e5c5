"""Deletes what has outlived its use, by the rules in `kinds.py`."""

import asyncio
import time
from collections.abc import Callable
from itertools import count

import structlog
from sqlalchemy import ColumnElement, Connection, exists, select

from gateway.store import codec
from gateway.store.backups import expire_backups
from gateway.store.blobs import release_blobs, uses_in_batches
from gateway.store.counters import DAY_S
from gateway.store.database import Database, Sqlite
from gateway.store.kinds import KINDS, Expiry
from gateway.store.records import Summary
from gateway.store.tables import blob_uses, inbox, is_pending, summaries, turns

BATCH = 50
FILES_FOUND_AT_ONCE = 1000
REST = 3
"""After a batch, the store is left to the replies for this many times as long as the batch took."""
MAX_REST_S = 1.0
TELL_EVERY_S = 10.0
log = structlog.get_logger()


async def prune(database: Database, retention_days: float | None) -> None:
    now = time.time()
    retention_s = retention_days * DAY_S if retention_days else None
    await _release_files(database, now - retention_s if retention_s else None)
    for expiry in (each for kind in KINDS if not isinstance(kind.retention, str) for each in kind.retention):
        if (after_s := retention_s if expiry.after_s is None else expiry.after_s) is not None:
            await _expire(database, expiry, now - after_s)
    if retention_s:
        # A summary carries old content forward, so it goes with the oldest turn that it draws on.
        emptied = summaries.update().where(summaries.c.since < now - retention_s)
        await database.run(lambda db: db.execute(emptied.values(summary=codec.SUMMARY.dump(Summary()), since=None)))
        if isinstance(database, Sqlite):
            await expire_backups(database.path, now - retention_s)


async def _release_files(database: Database, before: float | None) -> None:
    """Those of turns that are about to expire go first, since deleting a batch of turns with its files takes long."""
    is_kept = [] if before is None else [turns.c.asked_at >= before]
    of_a_turn = exists().where(turns.c.id == blob_uses.c.job, *is_kept)
    of_a_job = exists().where(inbox.c.id == blob_uses.c.job, is_pending)
    unused = ~of_a_turn, ~of_a_job
    waiting: list[ColumnElement[bool]] = []

    def batch(db: Connection) -> bool:
        if not waiting:
            waiting.extend(uses_in_batches(db, *unused, most=FILES_FOUND_AT_ONCE))
            return bool(waiting)
        release_blobs(db, waiting.pop(), *unused)
        return True

    await _in_batches(database, blob_uses.name, batch, slow=True)


async def _expire(database: Database, expiry: Expiry, before: float) -> None:
    """Deletes the rows that are older than `before`, in transactions too short to hold up a reply."""
    age = expiry.age
    if expiry.most:
        last_kept = select(age).where(*expiry.only).order_by(age.desc()).offset(expiry.most - 1).limit(1)
        before = max(before, await database.run(lambda db: db.scalar(last_kept), slow=True) or before)
    expired = (age < before, *expiry.only)

    def batch(db: Connection) -> bool:
        edge = db.scalar(select(age).where(*expired).order_by(age).offset(BATCH).limit(1))
        conditions = (*expired, age <= (before if edge is None else edge))
        if expiry.delete:
            expiry.delete(db, *conditions)
        else:
            db.execute(age.table.delete().where(*conditions))
        return edge is not None

    await _in_batches(database, age.table.name, batch)


async def _in_batches(
    database: Database, table: str, batch: Callable[[Connection], bool], *, slow: bool = False
) -> None:
    """`batch` gives whether more is left."""
    told_at = time.monotonic()
    for batches in count(1):
        began_at = time.monotonic()
        if not await database.run(batch, slow=slow):
            return
        if began_at - told_at > TELL_EVERY_S:
            log.info("deleting expired records", table=table, batches=batches)
            told_at = began_at
        await asyncio.sleep(min(MAX_REST_S, REST * (time.monotonic() - began_at)))
