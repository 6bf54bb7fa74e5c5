"""What a bot must remember of its platform across a restart: long rate-limit pauses, and how far it has read."""

import time

from sqlalchemy import select

from gateway.store.scope import BotScope
from gateway.store.tables import pauses, positions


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

    async def position(self) -> str:
        query = select(positions.c.position).where(positions.c.bot == self._scope.bot)
        return await self._scope.run(lambda db: db.scalar(query)) or ""

    async def save_position(self, position: str) -> None:
        row = {"bot": self._scope.bot, "position": position}
        await self._scope.run(lambda db: db.execute(self._scope.sql.save_position, row))
