"""Deletes what has outlived its use."""

import time
from collections.abc import Callable
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, exists, select

from gateway.store import codec
from gateway.store.blobs import release_blobs
from gateway.store.counters import DAY_S
from gateway.store.database import Database
from gateway.store.pairings import WAITS_FOR_S
from gateway.store.records import Summary
from gateway.store.tables import (
    agent_sessions,
    api_messages,
    blob_uses,
    channel_state,
    conversations,
    counters,
    grants,
    inbox,
    is_pending,
    open_texts,
    pairings,
    pauses,
    recent_messages,
    summaries,
    turns,
)
from gateway.store.transcript import delete_turns

REPEATS_COME_WITHIN_S = 7 * DAY_S
BATCH = 200


async def prune(database: Database, retention_days: float | None) -> None:
    now = time.time()
    await _delete(database, inbox.c.received_at, now - REPEATS_COME_WITHIN_S, ~is_pending, delete=delete_jobs)
    await _delete(database, counters.c.expires_at, now)
    await _delete(database, pauses.c.expires_at, now)
    await _delete(database, channel_state.c.expires_at, now)
    await _delete(database, pairings.c.changed_at, now - WAITS_FOR_S, pairings.c.state == "waiting")
    if retention_days:
        await _expire(database, now - retention_days * DAY_S)
    of_a_turn = exists().where(turns.c.id == blob_uses.c.job)
    of_a_job = exists().where(inbox.c.id == blob_uses.c.job, is_pending)
    await database.run(lambda db: release_blobs(db, ~of_a_turn, ~of_a_job))


async def _expire(database: Database, oldest: float) -> None:
    finished = turns.c.id.not_in(select(inbox.c.id).where(is_pending))
    await _delete(database, turns.c.asked_at, oldest, finished, delete=delete_turns)
    await _delete(database, recent_messages.c.received_at, oldest)
    await _delete(database, grants.c.granted_at, oldest)
    idle = conversations.c.key.not_in(select(inbox.c.conversation).where(is_pending))
    await _delete(database, conversations.c.updated_at, oldest, idle, delete=_delete_conversations)
    # An outside agent's session holds all that was said in it, so it goes with its first turn.
    resting = agent_sessions.c.conversation.not_in(select(inbox.c.conversation).where(is_pending))
    await _delete(database, agent_sessions.c.started_at, oldest, resting)
    # A summary carries old content forward, so it goes with the oldest turn that it draws on.
    emptied = summaries.update().where(summaries.c.since < oldest)
    await database.run(lambda db: db.execute(emptied.values(summary=codec.SUMMARY.dump(Summary()), since=None)))


def delete_jobs(db: Connection, *conditions: ColumnElement[bool]) -> None:
    ids = select(inbox.c.id).where(*conditions)
    for table in (api_messages, open_texts):
        db.execute(table.delete().where(table.c.job.in_(ids)))
    db.execute(inbox.delete().where(*conditions))


def _delete_conversations(db: Connection, *conditions: ColumnElement[bool]) -> None:
    keys = select(conversations.c.key).where(*conditions)
    delete_turns(db, turns.c.conversation.in_(keys))
    db.execute(summaries.delete().where(summaries.c.conversation.in_(keys)))
    db.execute(agent_sessions.delete().where(agent_sessions.c.conversation.in_(keys)))
    db.execute(conversations.delete().where(*conditions))


async def _delete(
    database: Database,
    age: Column[Any],
    before: float,
    *only: ColumnElement[bool],
    delete: Callable[..., None] | None = None,
) -> None:
    """Deletes the rows of `age`'s table that are older than `before`, in transactions too short to hold up a reply."""
    expired = (age < before, *only)

    def batch(db: Connection) -> bool:
        edge = db.scalar(select(age).where(*expired).order_by(age).offset(BATCH).limit(1))
        conditions = (*expired, age <= (before if edge is None else edge))
        if delete:
            delete(db, *conditions)
        else:
            db.execute(age.table.delete().where(*conditions))
        return edge is not None

    while await database.run(batch):
        pass
