"""The copies that upgrades leave beside a SQLite store, and what retention deletes from them.

A backup keeps its schema and everything that has not expired, so the older release can still open it.
"""

import glob
from functools import partial
from pathlib import Path

import structlog
from sqlalchemy import URL, Connection, inspect, text

from gateway.store.counters import DAY_S
from gateway.store.database import Sqlite
from gateway.store.errors import cause_of
from gateway.store.kinds import KINDS

_AGES = {
    **{
        kind.table.name: expiry.age.name
        for kind in KINDS
        if not isinstance(kind.retention, str)
        for expiry in kind.retention
        if expiry.after_s is None
    },
    "summaries": "since",
    # A job that the upgrade found unfinished never ends in the backup, and holds its question.
    "inbox": "received_at",
    # Only schema 0001 has these two.
    "history": "created_at",
    "deliveries": "created_at",
}
"""For each table whose rows expire, the column with their age."""
_ORPHANS = {
    "turn_items": "turn NOT IN (SELECT id FROM turns)",
    "summaries": "conversation NOT IN (SELECT key FROM conversations)",
    "api_messages": "job NOT IN (SELECT id FROM inbox)",
    "open_texts": "job NOT IN (SELECT id FROM inbox)",
    "blob_uses": "job NOT IN (SELECT id FROM turns UNION SELECT id FROM inbox WHERE inbox.job IS NOT NULL)",
    "blobs": "hash NOT IN (SELECT hash FROM blob_uses)",
}
"""Schema 0002 has no foreign keys that would delete these rows with the ones that they belong to."""
log = structlog.get_logger()


def backups_of(store: Path, ending: str = "bak") -> list[Path]:
    return sorted(store.parent.glob(f"{glob.escape(store.name)}.schema-[0-9][0-9][0-9][0-9].{ending}"))


def delete_partial_backups(store: Path) -> None:
    """A kill can leave one. It holds people's words, but cannot be restored."""
    for path in backups_of(store, "partial"):
        path.unlink(missing_ok=True)


async def expire_backups(store: Path, before: float) -> None:
    """Whole days expire together, so that a backup is rewritten at most once a day."""
    delete_partial_backups(store)
    for path in backups_of(store):
        backup = Sqlite(URL.create("sqlite", database=str(path)))
        try:
            await backup.transact(partial(_expire, before=before - before % DAY_S))
        except backup.outages as error:
            log.warning("expired records not deleted from a backup", backup=str(path), cause=cause_of(error))
        finally:
            await backup.close()


def _expire(db: Connection, before: float) -> None:
    tables = inspect(db).get_table_names()

    def delete(table: str, condition: str) -> int:
        statement = text(f"DELETE FROM {table} WHERE {condition}")
        return db.execute(statement, {"before": before}).rowcount if table in tables else 0

    if sum(delete(table, f"{age} < :before") for table, age in _AGES.items()):
        for table, condition in _ORPHANS.items():
            delete(table, condition)
        # The older release left what it deleted in the file's free pages.
        db.exec_driver_sql("COMMIT")
        db.exec_driver_sql("VACUUM")
