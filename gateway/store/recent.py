"""The latest messages of shared chats, for a platform that offers no history."""

import time
from dataclasses import replace
from urllib.parse import unquote

import structlog
from sqlalchemy import Connection, select

from channels.inbound import Earlier, Route
from gateway.store import codec
from gateway.store.errors import UnreadableRow
from gateway.store.keys import conversation_key, key_part
from gateway.store.scope import BotScope, upsert
from gateway.store.tables import recent_messages as recent

KEPT_IN_A_CHAT = 200
log = structlog.get_logger()


class RecentMessages:
    def __init__(self, scope: BotScope) -> None:
        self._scope = scope

    async def keep(self, route: Route, message: Earlier) -> None:
        """An edit replaces the message's words and keeps its place."""
        place = conversation_key(self._scope.bot, route)
        row = {"place": place, "id": key_part(message.id), "author": key_part(message.author_id)}
        here = recent.c.place == place
        oldest = select(recent.c.received_at).where(here).order_by(recent.c.received_at.desc())
        too_old = recent.c.received_at <= oldest.offset(KEPT_IN_A_CHAT).limit(1).scalar_subquery()

        def work(db: Connection) -> None:
            content = {"message": codec.EARLIER.dump(message), "received_at": time.time()}
            db.execute(upsert(db, recent, "message"), row | content)
            db.execute(recent.delete().where(here, too_old))

        await self._scope.run(work)

    async def latest(self, route: Route, limit: int) -> list[Earlier]:
        """Oldest first."""
        here = recent.c.place == conversation_key(self._scope.bot, route)
        query = select(recent).where(here).order_by(recent.c.received_at.desc()).limit(limit)
        found = []
        for row in reversed(await self._scope.run(lambda db: db.execute(query).all())):
            try:
                found.append(replace(codec.EARLIER.load(row.message), id=unquote(row.id)))
            except UnreadableRow as error:
                log.error("unreadable row set aside", table=recent.name, row=row.id, cause=str(error))
        return found
