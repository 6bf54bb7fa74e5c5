"""Finds the reply chain, and so the conversation, that an earlier message belongs to."""

import time

from sqlalchemy import func, select

from channels.inbound import Route
from gateway.store.keys import SET_ASIDE, chain_key, key_part
from gateway.store.scope import BotScope
from gateway.store.tables import inbox, messages, turns


class Chains:
    def __init__(self, scope: BotScope) -> None:
        self._scope = scope

    async def of_message(self, route: Route, id: str) -> str | None:
        """A job's row lasts a week, and its turn's is made only when there is something to record."""
        bot = self._scope.bot
        query = (
            select(func.coalesce(inbox.c.conversation, turns.c.conversation))
            .select_from(messages)
            .outerjoin(inbox, inbox.c.id == messages.c.job)
            .outerjoin(turns, turns.c.id == messages.c.job)
            .where(messages.c.bot == bot, messages.c.chat == key_part(route.identity), messages.c.id == key_part(id))
        )
        found: str = await self._scope.run(lambda db: db.scalar(query)) or ""
        return found.removesuffix(SET_ASIDE) if found.startswith(chain_key(bot, route, "")) else None

    async def latest_of(self, route: Route, author: str, within_s: float) -> str | None:
        """The chain in this chat and thread in which the person last wrote."""
        start = chain_key(self._scope.bot, route, "")
        query = (
            select(inbox.c.conversation)
            .where(inbox.c.received_at > time.time() - within_s, inbox.c.author == key_part(author))
            .where(func.substr(inbox.c.conversation, 1, len(start)) == start)
            .order_by(inbox.c.received_at.desc())
            .limit(1)
        )
        found: str | None = await self._scope.run(lambda db: db.scalar(query))
        return found
