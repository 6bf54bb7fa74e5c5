"""What a bot must remember of its platform across a restart: long rate-limit pauses, and the adapter's state."""

import time
from collections.abc import Mapping

from sqlalchemy import Connection, or_, select

from gateway.store.scope import BotScope
from gateway.store.tables import channel_state, pauses

CHANNEL_NAME = "gateway/channel"
"""The key under which a bot notes its channel's name, for the commands that work without connecting to it."""

LISTENING_EPOCH = "gateway/listening"
"""The key under which an owner notes its lease's epoch once it listens, for the owner before it."""

STRAY_PREFIX = "gateway/stray/"
"""Begins the key of each note about a send that may have left a stray copy."""


class PlatformState:
    def __init__(self, scope: BotScope) -> None:
        self._scope = scope

    async def pause(self, scope: str, seconds: float) -> None:
        row = {"bot": self._scope.bot, "scope": scope, "expires_at": time.time() + seconds}
        await self._scope.run(lambda db: db.execute(self._scope.sql.pause, row))

    async def pauses(self) -> dict[str, float]:
        """The seconds left, by scope."""
        query = select(pauses).where(pauses.c.bot == self._scope.bot, pauses.c.expires_at > time.time())
        rows = await self._scope.run(lambda db: db.execute(query).all())
        return {row.scope: row.expires_at - time.time() for row in rows}

    async def read(self, key: str) -> str | None:
        state = channel_state.c
        current = or_(state.expires_at.is_(None), state.expires_at > time.time())
        query = select(state.value).where(state.bot == self._scope.bot, state.key == key, current)
        value: str | None = await self._scope.run(lambda db: db.scalar(query))
        return value

    async def write(self, values: Mapping[str, str | None], keep_s: float | None = None) -> None:
        """A value of None deletes its key."""
        bot, expires_at = self._scope.bot, None if keep_s is None else time.time() + keep_s

        def write(db: Connection) -> None:
            for key, value in values.items():
                if value is None:
                    db.execute(channel_state.delete().where(channel_state.c.bot == bot, channel_state.c.key == key))
                else:
                    row = {"bot": bot, "key": key, "value": value, "expires_at": expires_at}
                    db.execute(self._scope.sql.save_state, row)

        await self._scope.run(write)
