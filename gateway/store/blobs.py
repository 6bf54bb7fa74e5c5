"""The bytes of files, each stored once under its hash and kept while a job or a turn uses it."""

import sqlite3
import time
from collections.abc import Collection
from typing import cast

from sqlalchemy import ColumnElement, Connection, case, exists, func, select, tuple_

from channels.files import File, StoredFile
from gateway.store.scope import BotScope, insert_new, upsert
from gateway.store.tables import blob_uses, blobs, inbox, is_pending, turns

SMALL_BYTES = 100_000
"""A file up to this size takes the event loop less time than a thread would keep every other transaction waiting."""
BATCH_BYTES = 4_000_000
BATCH_USES = 100
_INSERT_BLANK = "INSERT INTO blobs VALUES (?, ?, zeroblob(?)) ON CONFLICT DO NOTHING RETURNING rowid"


class Blobs:
    def __init__(self, scope: BotScope) -> None:
        self._scope = scope

    async def save(self, job_id: int, file: File) -> StoredFile:
        stored = StoredFile.of(file)
        await self.save_as(job_id, stored.blob, file.content)
        return stored

    async def save_as(self, job_id: int, blob: str, content: bytes) -> None:
        """For what was derived from a file, under a name that was derived from that file's hash."""
        await self._scope.run(lambda db: self.write(db, job_id, blob, content), slow=len(content) > SMALL_BYTES)

    async def load(self, blob: str) -> bytes | None:
        """None if it has been deleted."""

        def read(db: Connection) -> bytes | None:
            if db.dialect.name != "sqlite":
                return cast(bytes | None, db.scalar(select(blobs.c.content).where(blobs.c.hash == blob)))
            if (row := db.exec_driver_sql("SELECT rowid FROM blobs WHERE hash = ?", (blob,)).scalar()) is None:
                return None
            with _opened(db, row, readonly=True) as content:
                return content.read()

        if_small = case((func.length(blobs.c.content) <= SMALL_BYTES, blobs.c.content))
        query = select(if_small).where(blobs.c.hash == blob)
        if not (found := await self._scope.run(lambda db: db.execute(query).first())):
            return None
        return await self._scope.run(read, slow=True) if found[0] is None else cast(bytes, found[0])

    async def existing(self, hashes: Collection[str]) -> set[str]:
        query = select(blobs.c.hash).where(blobs.c.hash.in_(hashes))
        return await self._scope.run(lambda db: set(db.scalars(query)))

    async def size_in(self, conversations: list[str], blob: str) -> int | None:
        """None unless a turn or a pending job of these conversations uses the blob."""
        of_turn = exists().where(turns.c.id == blob_uses.c.job, turns.c.conversation.in_(conversations))
        of_job = exists().where(inbox.c.id == blob_uses.c.job, inbox.c.conversation.in_(conversations), is_pending)
        query = select(func.length(blobs.c.content)).join(blob_uses, blob_uses.c.hash == blobs.c.hash)
        query = query.where(blobs.c.hash == blob, of_turn | of_job).limit(1)
        size: int | None = await self._scope.run(lambda db: db.scalar(query))
        return size

    def write(self, db: Connection, job_id: int, blob: str, content: bytes) -> None:
        if db.dialect.name != "sqlite":
            db.execute(upsert(db, blobs, "stored_at"), {"hash": blob, "stored_at": time.time(), "content": content})
        # SQLite has one writer at a time, so nobody is deleting the blob, and its `stored_at` can stay.
        elif row := db.exec_driver_sql(_INSERT_BLANK, (blob, time.time(), len(content))).scalar():
            with _opened(db, row, readonly=False) as blank:
                blank.write(content)
        self.keep(db, job_id, [blob])

    def keep(self, db: Connection, job_id: int, hashes: Collection[str]) -> None:
        if hashes:
            db.execute(insert_new(db, blob_uses), [{"job": job_id, "hash": blob} for blob in hashes])


def _opened(db: Connection, row: int, *, readonly: bool) -> sqlite3.Blob:
    """A statement would copy the content twice, and SQLite would keep one copy until that statement is next run."""
    driver = cast(sqlite3.Connection, db.connection.driver_connection)
    return driver.blobopen(blobs.name, "content", row, readonly=readonly)


def uses_in_batches(db: Connection, *uses: ColumnElement[bool], most: int | None = None) -> list[ColumnElement[bool]]:
    """Conditions that each pick so few of these uses that releasing them is quick. SQLite overwrites every byte."""
    size = select(func.length(blobs.c.content)).where(blobs.c.hash == blob_uses.c.hash).scalar_subquery()
    query = select(blob_uses.c.job, blob_uses.c.hash, func.coalesce(size, 0)).where(*uses).limit(most)
    batches: list[list[tuple[int, str]]] = []
    room = 0
    for job, blob, length in db.execute(query):
        if not batches or length > room or len(batches[-1]) == BATCH_USES:
            batches.append([])
            room = BATCH_BYTES
        batches[-1].append((job, blob))
        room -= length
    key = tuple_(blob_uses.c.job, blob_uses.c.hash)
    # With only the pairs, SQLite would read the whole table.
    return [blob_uses.c.job.in_({job for job, _ in batch}) & key.in_(batch) for batch in batches]


def release_blobs(db: Connection, *uses: ColumnElement[bool]) -> None:
    """Ends the uses that meet these conditions, and deletes the blobs that nothing else uses."""
    unused = ~exists().where(blob_uses.c.hash == blobs.c.hash)
    for blob in set(db.scalars(blob_uses.delete().where(*uses).returning(blob_uses.c.hash))):
        # A blob that another transaction saves again meanwhile gets another `stored_at`, and so is spared.
        stored_at = db.scalar(select(blobs.c.stored_at).where(blobs.c.hash == blob))
        db.execute(blobs.delete().where(blobs.c.hash == blob, blobs.c.stored_at == stored_at, unused))
