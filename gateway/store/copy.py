"""Moves a SQLite store into PostgreSQL."""

from functools import partial

from sqlalchemy import Connection, func, select, text

from gateway.store import schema
from gateway.store.database import Sqlite, create_database
from gateway.store.errors import StoreRefused, cause_of
from gateway.store.leases import NOW
from gateway.store.tables import blobs, leases, metadata, replicas

BATCH = 200
_COPIED = [table for table in metadata.sorted_tables if table not in (leases, replicas)]


async def copy_store(source_url: str, target_url: str) -> dict[str, int]:
    """Copies everything or nothing, and gives the number of rows by table. Raises `StoreRefused`."""
    source, target = create_database(source_url), create_database(target_url)
    try:
        if not isinstance(source, Sqlite) or not target.shared:
            raise StoreRefused(
                "a store is copied from a SQLite file into PostgreSQL; set storage.url to postgresql://…"
            )
        if not source.path.is_file():
            raise StoreRefused(f"there is no store at {source.path}")
        source.claim()
        if not await source.attempt(schema.revision_of):
            raise StoreRefused(f"{source.path} holds no Draftwire store")
        await source.open()
        with source.engine.connect() as reading:
            return await target.transact(partial(_copy, reading))
    except target.outages as error:
        raise StoreRefused(f"nothing was copied from {source.name} to {target.name}: {cause_of(error)}") from None
    finally:
        await source.close()
        await target.close()


def _copy(source: Connection, target: Connection) -> dict[str, int]:
    # Its lock also keeps a replica that starts meanwhile waiting.
    schema.prepare(target)
    if target.scalar(select(replicas.c.id).where(replicas.c.expires_at > NOW).limit(1)):
        raise StoreRefused("Draftwire is running on the target database. Stop it first; nothing was copied.")
    copied = {}
    for table in _COPIED:
        if target.execute(select(table).limit(1)).first():
            raise StoreRefused(f"the target database already holds data, in `{table.name}`; nothing was copied.")
        copied[table.name] = 0
        for rows in source.execute(select(table)).mappings().partitions(1 if table is blobs else BATCH):
            target.execute(table.insert(), [dict(row) for row in rows])
            copied[table.name] += len(rows)
    # The last id ever given, not the highest left: turns have the ids of inbox rows that are long deleted.
    for name, last_id in source.execute(text("SELECT name, seq FROM sqlite_sequence WHERE seq > 0")):
        target.execute(select(func.setval(func.pg_get_serial_sequence(name, "id"), last_id)))
    return copied
