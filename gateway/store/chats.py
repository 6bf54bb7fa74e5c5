"""A chat's identity and audience, where its platform can change them.

Records are kept under the id that a chat had first, which is its `identity`, so a chat that moves loses nothing. `id`
is what the platform calls it now. `person` is whoever last had the chat to themselves, and `private_at` is when.
`private_until` is the same time for the people before them.
"""

import time
from dataclasses import replace
from urllib.parse import unquote

from sqlalchemy import Connection, bindparam, case, select

from channels.inbound import ChatMoved, Route
from gateway.store.keys import key_part
from gateway.store.scope import BotScope, insert_new, under
from gateway.store.tables import chats, conversations, feedback, messages, recent_messages, sources, turns

BEFORE_MOVE = "before-move-"
"""Begins the stored id of a message from before its chat moved, because a new message may get the same id."""

_OF_BOT = chats.c.bot == bindparam("of_bot")
_FIND = select(chats).where(_OF_BOT, (chats.c.id == bindparam("chat")) | (chats.c.identity == bindparam("chat")))
_NOTE_PERSON = (
    chats.update()
    .where(_OF_BOT, chats.c.identity == bindparam("chat"))
    .values(private_until=case((chats.c.person == bindparam("now"), chats.c.private_until), else_=chats.c.private_at))
)


class Chats:
    def __init__(self, scope: BotScope) -> None:
        self._scope = scope

    async def resolve(self, route: Route) -> Route:
        """The route with the chat's present id and its former one, whichever of the two it names."""
        wanted = {"of_bot": self._scope.bot, "chat": key_part(route.chat)}
        row = await self._scope.run(lambda db: db.execute(_FIND, wanted).first())
        if not row or row.id == row.identity:
            return route
        reply_to = route.reply_to if row.id == wanted["chat"] else ""
        return replace(route, chat=unquote(row.id), formerly=unquote(row.identity), reply_to=reply_to)

    async def move(self, event: ChatMoved) -> None:
        """Doing it again changes nothing."""
        bot, old = self._scope.bot, key_part(event.old)
        here = f"{bot}/{old}"
        its_turns = select(turns.c.id).where(under(turns.c.conversation, here))
        stored_ids = {
            messages: (messages.c.bot == bot) & (messages.c.chat == old),
            feedback: (feedback.c.bot == bot) & (feedback.c.chat == old),
            recent_messages: under(recent_messages.c.place, here),
            sources: sources.c.turn.in_(its_turns) & sources.c.kind.in_(["message", "quote"]),
        }

        def work(db: Connection) -> None:
            if db.scalar(insert_new(db, chats, "id"), {"bot": bot, "identity": old, "id": key_part(event.new)}):
                for table, in_chat in stored_ids.items():
                    db.execute(table.update().where(in_chat).values(id=BEFORE_MOVE + table.c.id))
                db.execute(conversations.update().where(under(conversations.c.key, here)).values(left_out="[]"))

        await self._scope.run(work, slow=True)

    async def private_until(self, route: Route) -> float:
        """When this chat was last the private one of anybody but the route's person, or 0 if it never was."""
        wanted = {"of_bot": self._scope.bot, "chat": key_part(route.identity)}
        if not (row := await self._scope.run(lambda db: db.execute(_FIND, wanted).first())):
            return 0.0
        return float(row.private_until if route.person and row.person == key_part(route.person) else row.private_at)

    def note_audience(self, db: Connection, route: Route) -> None:
        if route.person:
            bot, chat, person = self._scope.bot, key_part(route.identity), key_part(route.person)
            db.execute(insert_new(db, chats), {"bot": bot, "identity": chat, "id": chat})
            change = {"person": person, "private_at": time.time()}
            db.execute(_NOTE_PERSON, {"of_bot": bot, "chat": chat, "now": person} | change)
