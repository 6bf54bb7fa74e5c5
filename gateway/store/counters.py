"""Counts that expire: messages in a minute, tokens in a day, and what the bot has said lately."""

import time

from sqlalchemy import Connection

from gateway.store.scope import BotScope

DAY_S = 86_400


class Counters:
    def __init__(self, scope: BotScope) -> None:
        self._scope = scope

    async def first_time(self, topic: str, quiet_s: float) -> bool:
        """True once in `quiet_s`, across restarts."""
        return await self._scope.run(lambda db: self.is_news(db, topic, quiet_s))

    async def tokens_today(self, user: str) -> int:
        return await self._scope.run(lambda db: self.read(db, f"tokens/{user}"))

    def is_news(self, db: Connection, topic: str, quiet_s: float) -> bool:
        return self.add(db, f"told/{topic}", 1, time.time() + quiet_s) == 1

    def add_tokens(self, db: Connection, user: str, tokens: int) -> None:
        midnight = (time.time() // DAY_S + 1) * DAY_S
        for name in (f"tokens/{user}", "tokens"):
            self.add(db, name, tokens, midnight)

    def add(self, db: Connection, name: str, amount: int, expires_at: float) -> int:
        """Gives the new total. `expires_at` applies only to a count that begins now."""
        row = {"bot": self._scope.bot, "name": name, "amount": amount, "expires_at": expires_at, "now": time.time()}
        total: int = db.scalar(self._scope.sql.add_to_counter, row)
        return total

    def read(self, db: Connection, name: str) -> int:
        return db.scalar(self._scope.sql.read_counter, {"bot": self._scope.bot, "name": name, "now": time.time()}) or 0
