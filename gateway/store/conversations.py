"""What is known of each conversation, apart from what was said in it."""

import json
import time
from collections.abc import Sequence
from dataclasses import replace

import structlog
from sqlalchemy import Connection, Select, bindparam, func, select

from channels.inbound import Route
from gateway.store import codec
from gateway.store.errors import UnreadableRow
from gateway.store.keys import SET_ASIDE, chain_key, key_part, place_key
from gateway.store.records import Conversation
from gateway.store.scope import BotScope, upsert
from gateway.store.tables import conversations, inbox, messages, turns

MAX_LEFT_OUT = 300
KEEP_ALIVE_S = 3600
log = structlog.get_logger()

_THIS = conversations.c.key == bindparam("conversation")
_UPDATE = conversations.update().where(_THIS)
_READ = select(
    *conversations.c["provider", "input_tokens", "output_tokens", "left_out", "sequence", "images_after", "rewrites"]
).where(_THIS)


class Conversations:
    def __init__(self, scope: BotScope) -> None:
        self._scope = scope

    async def get(self, key: str) -> Conversation:
        return await self._scope.run(lambda db: self.read(db, key))

    async def knows(self, route: Route) -> bool:
        place = place_key(self._scope.bot, route)
        query = select(conversations.c.key).where(conversations.c.place == place).limit(1)
        return await self._scope.run(lambda db: db.scalar(query)) is not None

    async def route_at(self, place: Route) -> Route | None:
        """The stored route of the latest conversation in this chat and thread."""
        query = select(conversations.c.route).where(conversations.c.place == place_key(self._scope.bot, place))
        return await self._latest_route(query)

    async def route_in_chat(self, place: Route) -> Route | None:
        """Like `route_at`, but any thread of the chat will do."""
        chat = place_key(self._scope.bot, replace(place, thread="")).removesuffix("/")
        in_chat = conversations.c.bot == self._scope.bot, func.substr(conversations.c.place, 1, len(chat)) == chat
        return await self.route_at(place) or await self._latest_route(select(conversations.c.route).where(*in_chat))

    async def _latest_route(self, query: Select[str]) -> Route | None:
        stored = await self._scope.run(lambda db: db.scalar(query.order_by(conversations.c.updated_at.desc()).limit(1)))
        try:
            return codec.ROUTE.load(stored) if stored else None
        except UnreadableRow:
            return None

    async def cursors(self, since: float, limit: int) -> list[tuple[Route, str]]:
        """How far each recently active chat or thread has been read, the latest first."""
        active = (conversations.c.bot == self._scope.bot, conversations.c.updated_at > since)
        query = (
            select(*conversations.c["key", "place", "route", "cursor"])
            .where(*active, conversations.c.cursor != "")
            .order_by(conversations.c.updated_at.desc())
            .limit(limit)
        )
        found: dict[str, tuple[Route, str]] = {}
        for row in await self._scope.run(lambda db: db.execute(query).all()):
            try:
                found.setdefault(row.place, (codec.ROUTE.load(row.route), row.cursor))
            except UnreadableRow as error:
                log.error("unreadable row set aside", table="conversations", row=row.key, cause=str(error))
        return list(found.values())

    async def keys_at(self, route: Route) -> list[str]:
        """Of every conversation in this chat and thread."""
        query = select(conversations.c.key).where(conversations.c.place == place_key(self._scope.bot, route))
        return await self._scope.run(lambda db: list(db.scalars(query)))

    async def choose_agent(self, key: str, route: Route, agent: str) -> None:
        row = self._row(key, route, "") | {"agent": agent}
        await self._scope.run(lambda db: db.execute(upsert(db, conversations, "agent", "updated_at"), row))

    async def chosen_agent(self, keys: Sequence[str]) -> str:
        """The choice in the first of these conversations that has one."""
        query = select(*conversations.c["key", "agent", "updated_at"])
        query = query.where(conversations.c.key.in_(keys), conversations.c.agent != "")

        def work(db: Connection) -> str:
            if not (row := min(db.execute(query), key=lambda row: keys.index(row.key), default=None)):
                return ""
            # The talk goes on in the agent's own conversation, so this one would otherwise expire as idle.
            if row.updated_at < time.time() - KEEP_ALIVE_S:
                db.execute(_UPDATE, {"conversation": row.key, "updated_at": time.time()})
            return str(row.agent)

        return await self._scope.run(work)

    async def choose_provider(self, key: str, provider: str) -> None:
        # The new model may take the images that the old one refused.
        await self._update(key, provider=provider, images_after=0)

    async def leave_out_messages(self, key: str, message_ids: Sequence[str]) -> None:
        """These chat messages are not read as the context of later questions."""

        def work(db: Connection) -> None:
            left_out = [*self.read(db, key).left_out, *message_ids][-MAX_LEFT_OUT:]
            db.execute(_UPDATE, {"conversation": key, "left_out": json.dumps(left_out)})

        await self._scope.run(work)

    async def leave_out_images(self, key: str, through: int) -> None:
        await self._update(key, images_after=through)

    def read(self, db: Connection, key: str) -> Conversation:
        row = db.execute(_READ, {"conversation": key}).first()
        if not row:
            return Conversation()
        try:
            left_out = tuple(json.loads(row.left_out))
        except (ValueError, TypeError) as error:
            log.error("unreadable row set aside", table="conversations", row=key, cause=type(error).__name__)
            left_out = ()
        tokens = row.input_tokens, row.output_tokens
        return Conversation(row.provider, *tokens, left_out, row.sequence, row.images_after, row.rewrites)

    def touch(self, db: Connection, key: str, route: Route, cursor: str, *, advance: bool) -> None:
        changed = ("route", "updated_at", "cursor") if advance and cursor else ("route", "updated_at")
        db.execute(upsert(db, conversations, *changed), self._row(key, route, cursor))

    def keep_alive(self, db: Connection, key: str, route: Route) -> None:
        """Like `touch`, but a conversation that is known keeps its route and its cursor."""
        db.execute(upsert(db, conversations, "updated_at"), self._row(key, replace(route, mentions=()), ""))

    def _row(self, key: str, route: Route, cursor: str) -> dict[str, object]:
        bot = self._scope.bot
        row = {"key": key, "bot": bot, "place": place_key(bot, route), "route": codec.ROUTE.dump(route)}
        return row | {"cursor": cursor, "updated_at": time.time()}

    async def _update(self, key: str, **values: object) -> None:
        row = {"conversation": key, **values}
        await self._scope.run(lambda db: db.execute(_UPDATE, row))


def was_cleared_since(db: Connection, key: str, base: int) -> bool:
    """Whether `/new` has come since a turn began at this `sequence`. A `/new` that comes now waits for `db`."""
    cleared = select(conversations.c.cleared).where(conversations.c.key == key).with_for_update()
    # A conversation that has been erased has no row.
    return (at := db.scalar(cleared)) is None or base < at


class Chains:
    """Finds the reply chain, and so the conversation, that an earlier message belongs to."""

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
