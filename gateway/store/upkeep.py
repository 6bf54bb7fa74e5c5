"""Deletes what has outlived its use."""

import time

from sqlalchemy import Connection, select

from gateway.store.database import Database
from gateway.store.journal import DAY_S
from gateway.store.tables import conversations, counters, history, inbox, pauses

REPEATS_COME_WITHIN_S = 7 * DAY_S


async def prune(database: Database, retention_days: float | None) -> None:
    def work(db: Connection) -> None:
        now = time.time()
        db.execute(inbox.delete().where(inbox.c.message.is_(None), inbox.c.received_at < now - REPEATS_COME_WITHIN_S))
        for table in (counters, pauses):
            db.execute(table.delete().where(table.c.expires_at < now))
        if retention_days:
            oldest = now - retention_days * DAY_S
            unfinished = select(inbox.c.id).where(inbox.c.message.is_not(None))
            db.execute(history.delete().where(history.c.created_at < oldest, history.c.turn.not_in(unfinished)))
            db.execute(conversations.delete().where(conversations.c.updated_at < oldest))

    await database.run(work)
