"""Runs the transactions of one bot, and builds the statements that differ between the databases.

Building a statement costs more than running it, so those that every reply runs are built once.
"""

from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from sqlalchemy import ColumnElement, Connection, Row, Table, bindparam, func, select
from sqlalchemy.dialects import sqlite

from gateway.store.database import Database, Work
from gateway.store.errors import LeaseLost
from gateway.store.tables import leases

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql

T = TypeVar("T")
AnyRow = Row[*tuple[Any, ...]]
Insert: TypeAlias = "sqlite.Insert | postgresql.Insert"

# The lock makes a takeover wait for this transaction, so the new owner sees all that the old one wrote.
_EPOCH = select(leases.c.epoch).where(leases.c.bot == bindparam("bot")).with_for_update(read=True, key_share=True)


class BotScope:
    def __init__(self, database: Database, bot: str, epoch: int | None = None) -> None:
        """With an `epoch`, every transaction first checks that the bot's lease is still that one."""
        self.bot = bot
        self.shared = database.shared
        self._database = database
        self._epoch = epoch

    async def run(self, work: Work[T], *, slow: bool = False) -> T:
        """Work that is `slow`, as that on a file's bytes is, stays off the event loop."""

        def fenced(db: Connection) -> T:
            if self._epoch is not None and db.scalar(_EPOCH, {"bot": self.bot}) != self._epoch:
                raise LeaseLost(self.bot)
            return work(db)

        return await self._database.run(fenced, slow=slow)

    def lock(self, db: Connection, subject: str) -> None:
        """Makes this bot's other transactions that lock `subject` wait for this one. On SQLite all wait anyway."""
        if self._database.shared:
            db.execute(select(func.pg_advisory_xact_lock(func.hashtext(self.bot), func.hashtext(subject))))


def insert_for(dialect: str, table: Table) -> Insert:
    if dialect == "sqlite":
        return sqlite.insert(table)
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(table)


def upsert(db: Connection, table: Table, *columns: str) -> Insert:
    """Inserts a row or, where its primary key is taken, replaces these columns."""
    return _upsert(db.dialect.name, table, columns)


def insert_new(db: Connection, table: Table, *returning: str) -> Any:
    """Inserts a row, unless one of its unique keys is taken."""
    return _insert_new(db.dialect.name, table, returning)


@cache
def _upsert(dialect: str, table: Table, columns: tuple[str, ...]) -> Insert:
    insert = insert_for(dialect, table)
    changes = {name: insert.excluded[name] for name in columns}
    return insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=changes)


@cache
def _insert_new(dialect: str, table: Table, returning: tuple[str, ...]) -> Any:
    insert = insert_for(dialect, table).on_conflict_do_nothing()
    return insert.returning(*table.c[returning]) if returning else insert


def under(key: ColumnElement[str], start: str) -> ColumnElement[bool]:
    """For a column of conversation keys. `start` is a bot, and may go on with a chat's part of the key."""
    # SQLite's LIKE ignores case, and two chats' ids may differ in nothing else.
    return func.substr(key, 1, len(start) + 1) == f"{start}/"
