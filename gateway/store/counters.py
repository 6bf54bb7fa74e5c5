"""Counts that expire: messages in a minute, tokens and money in a day, and recent notices and deletions.

A count that would outlast a new one was begun on a clock that has since been set back, so it has expired too.
"""

import time
from collections.abc import Iterable
from functools import cache
from typing import Any

from sqlalchemy import Connection, Double, bindparam, case, or_, select

from gateway.store.keys import key_part
from gateway.store.records import Spending
from gateway.store.scope import BotScope, insert_for
from gateway.store.tables import counters

DAY_S = 86_400
CLOCK_ERROR_S = 60
"""By this much a count may outlast a new one, because the clocks of replicas differ."""
NANODOLLARS = 1_000_000_000
"""To a dollar. Money is counted in whole ones."""

_READ = select(counters.c.name, counters.c.amount).where(
    counters.c.bot == bindparam("bot"),
    counters.c.name.in_(bindparam("names", expanding=True)),
    counters.c.expires_at > bindparam("now"),
    counters.c.expires_at <= bindparam("latest"),
)


class Counters:
    def __init__(self, scope: BotScope) -> None:
        self._scope = scope

    async def first_time(self, topic: str, quiet_s: float) -> bool:
        """True once in `quiet_s`, across restarts."""
        return await self._scope.run(lambda db: self.is_news(db, topic, quiet_s))

    async def spent_today(self, user: str) -> Spending:
        return await self._scope.run(lambda db: self.read_spending(db, user))

    async def spent_in(self, key: str) -> Spending:
        """Today, in the chats that this key of `chats` covers."""
        names = [f"tokens{of_chat(key)}", f"cost{of_chat(key)}"]
        found = await self._scope.run(lambda db: self._read(db, names, DAY_S - time.time() % DAY_S))
        tokens, cost = (found.get(name, 0) for name in names)
        return Spending(tokens=tokens, usd=cost / NANODOLLARS)

    def is_news(self, db: Connection, topic: str, quiet_s: float) -> bool:
        return self.add(db, f"told/{topic}", 1, time.time() + quiet_s) == 1

    def note_deleted(self, db: Connection, chat: str, ids: Iterable[str]) -> None:
        """A message can arrive after its deletion, as when a platform repeats a webhook that failed."""
        for id in ids:
            self.add(db, _deleted(chat, id), 1, time.time() + DAY_S)

    def was_deleted(self, db: Connection, chat: str, id: str) -> bool:
        return bool(self._read(db, [_deleted(chat, id)], DAY_S))

    def read_spending(self, db: Connection, user: str) -> Spending:
        """`usage.save_calls` keeps these counts."""
        names = [f"tokens/{user}", "tokens", f"cost/{user}", "cost"]
        found = self._read(db, names, DAY_S - time.time() % DAY_S)
        user_tokens, tokens, user_cost, cost = (found.get(name, 0) for name in names)
        return Spending(user_tokens, tokens, user_cost / NANODOLLARS, cost / NANODOLLARS)

    def add(self, db: Connection, name: str, amount: int, expires_at: float) -> int:
        """Gives the new total. `expires_at` applies only to a count that begins now."""
        row = {"bot": self._scope.bot, "name": name, "amount": amount, "expires_at": expires_at, "now": time.time()}
        total: int = db.scalar(adding(db.dialect.name, returning=True), row)
        return total

    def read(self, db: Connection, name: str) -> int:
        """Of a count that lasts a minute."""
        return self._read(db, [name], 60).get(name, 0)

    def _read(self, db: Connection, names: list[str], longest_s: float) -> dict[str, int]:
        now = time.time()
        query = {"bot": self._scope.bot, "names": names, "now": now, "latest": now + longest_s + CLOCK_ERROR_S}
        return {row.name: row.amount for row in db.execute(_READ, query)}


def _deleted(chat: str, id: str) -> str:
    return f"deleted {key_part(id)} in {key_part(chat)}"


def of_chat(key: str) -> str:
    """Ends the names of a chat's totals. Those of a person's end in a slash and their id."""
    return f" in {key}"


@cache
def adding(dialect: str, *, returning: bool = False) -> Any:
    """The statement that adds to a count, or begins it afresh if it has expired."""
    insert = insert_for(dialect, counters)
    expired = or_(
        counters.c.expires_at <= bindparam("now", type_=Double),
        counters.c.expires_at > insert.excluded.expires_at + CLOCK_ERROR_S,
    )
    changes = {
        "amount": case((expired, 0), else_=counters.c.amount) + insert.excluded.amount,
        "expires_at": case((expired, insert.excluded.expires_at), else_=counters.c.expires_at),
    }
    add = insert.on_conflict_do_update(index_elements=list(counters.primary_key), set_=changes)
    return add.returning(counters.c.amount) if returning else add
