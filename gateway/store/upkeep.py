"""Deletes what has outlived its use."""

import time

from sqlalchemy import Column, ColumnElement, Connection, select

from gateway.store.database import Database
from gateway.store.journal import DAY_S
from gateway.store.tables import conversations, counters, history, inbox, pauses

REPEATS_COME_WITHIN_S = 7 * DAY_S
BATCH = 1000


async def prune(database: Database, retention_days: float | None) -> None:
    now = time.time()
    await _delete(database, inbox.c.received_at, now - REPEATS_COME_WITHIN_S, inbox.c.message.is_(None))
    await _delete(database, counters.c.expires_at, now)
    await _delete(database, pauses.c.expires_at, now)
    if retention_days:
        oldest = now - retention_days * DAY_S
        unfinished = select(inbox.c.id).where(inbox.c.message.is_not(None))
        await _delete(database, history.c.created_at, oldest, history.c.turn.not_in(unfinished))
        await _delete(database, conversations.c.updated_at, oldest)


async def _delete(database: Database, age: ColumnElement[float], before: float, *only: ColumnElement[bool]) -> None:
    """In short transactions, so that replies never wait long. Rows of one age, such as a turn's, go together."""
    assert isinstance(age, Column)
    doomed, rows = (age < before, *only), age.table.delete()

    def batch(db: Connection) -> bool:
        edge = db.scalar(select(age).where(*doomed).order_by(age).offset(BATCH).limit(1))
        db.execute(rows.where(*doomed, age <= (before if edge is None else edge)))
        return edge is not None

    while await database.run(batch):
        pass
