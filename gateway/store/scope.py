"""Runs the transactions of one bot."""

from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, Row, func, select

from gateway.store.database import Database, Work
from gateway.store.errors import LeaseLost
from gateway.store.statements import statements_for

T = TypeVar("T")
AnyRow = Row[*tuple[Any, ...]]


class BotScope:
    def __init__(self, database: Database, bot: str, epoch: int | None = None) -> None:
        """With an `epoch`, every transaction first checks that the bot's lease is still that one."""
        self.bot, self.shared = bot, database.shared
        self.sql = statements_for("postgresql" if database.shared else "sqlite")
        self._database, self._epoch = database, epoch

    async def run(self, work: Work[T]) -> T:
        def fenced(db: Connection) -> T:
            if self._epoch is not None and db.scalar(self.sql.read_epoch, {"bot": self.bot}) != self._epoch:
                raise LeaseLost(self.bot)
            return work(db)

        return await self._database.run(fenced)

    def lock(self, db: Connection, subject: str) -> None:
        """Makes this bot's other transactions that lock `subject` wait for this one. On SQLite all wait anyway."""
        if self._database.shared:
            db.execute(select(func.pg_advisory_xact_lock(func.hashtext(self.bot), func.hashtext(subject))))


def of_bot(key: ColumnElement[str], bot: str) -> ColumnElement[bool]:
    """For a column of conversation keys. `bot` may go on with a chat's part of the key."""
    # SQLite's LIKE ignores case, and two chats' ids may differ in nothing else.
    return func.substr(key, 1, len(bot) + 1) == f"{bot}/"


def holds(column: ColumnElement[str], text: str) -> ColumnElement[bool]:
    """Unlike SQLite's LIKE, it tells upper case from lower."""
    return func.replace(column, text, "") != column
