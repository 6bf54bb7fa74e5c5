"""What commands have decided about a person: their own time zone, and where an admin has banned them."""

import time
from collections.abc import Collection
from typing import NamedTuple
from urllib.parse import unquote

from sqlalchemy import Connection, bindparam, select

from gateway.store.keys import key_part
from gateway.store.scope import BotScope, insert_new, upsert
from gateway.store.tables import bans, preferences

EVERYWHERE = ""
_ZONE = select(preferences.c.timezone).where(
    preferences.c.bot == bindparam("bot"), preferences.c.person == bindparam("person")
)


class Ban(NamedTuple):
    person: str
    place: str
    """A key of `chats`, or `EVERYWHERE`."""


class Preferences:
    def __init__(self, scope: BotScope) -> None:
        self._scope = scope

    async def timezone(self, person: str) -> str:
        return await self._scope.run(lambda db: self.read_timezone(db, person))

    async def set_timezone(self, person: str, timezone: str) -> None:
        row = {"bot": self._scope.bot, "person": key_part(person), "timezone": timezone}
        await self._scope.run(lambda db: db.execute(upsert(db, preferences, "timezone"), row))

    def read_timezone(self, db: Connection, person: str) -> str:
        """Empty if they have chosen none."""
        return db.scalar(_ZONE, {"bot": self._scope.bot, "person": key_part(person)}) or ""


class Bans:
    def __init__(self, scope: BotScope) -> None:
        self._scope = scope
        self._of_bot = bans.c.bot == scope.bot

    async def all(self) -> list[Ban]:
        """Oldest first."""
        query = select(bans).where(self._of_bot).order_by(bans.c.banned_at)
        return [
            Ban(unquote(row.person), row.place) for row in await self._scope.run(lambda db: db.execute(query).all())
        ]

    async def add(self, ban: Ban) -> None:
        row = {"bot": self._scope.bot, "person": key_part(ban.person), "place": ban.place, "banned_at": time.time()}
        await self._scope.run(lambda db: db.execute(insert_new(db, bans), row))

    async def lift(self, person: str, places: Collection[str]) -> None:
        gone = bans.delete().where(self._of_bot, bans.c.person == key_part(person), bans.c.place.in_(places))
        await self._scope.run(lambda db: db.execute(gone))
