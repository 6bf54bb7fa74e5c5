"""One bot's records. Each method is one transaction, at a boundary in a reply's life."""

import json
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from sqlalchemy import Connection, select

from channels.inbound import Inbound, Route
from channels.markup.page import Segment
from gateway.store import codec
from gateway.store.database import Database, Work
from gateway.store.errors import LeaseLost
from gateway.store.progress import Progress
from gateway.store.records import Conversation, Delivery, Entry, Opening, Remembered, conversation_key
from gateway.store.statements import statements_for
from gateway.store.tables import conversations, deliveries, history, inbox, pauses, positions
from providers.messages import Usage

T = TypeVar("T")
DAY_S = 86_400


class Journal:
    def __init__(self, database: Database, bot: str, epoch: int | None = None) -> None:
        """With an `epoch`, every transaction first checks that the bot's lease is still that one."""
        self.bot = bot
        self._database, self._epoch = database, epoch
        self._sql = statements_for("postgresql" if database.shared else "sqlite")

    # The inbox

    async def receive(self, messages: Sequence[tuple[Inbound, str, bool]], *, advance: bool = True) -> list[Entry]:
        """Stores each (message, conversation, whether it counts toward the sender's rate). Gives the new ones."""

        def work(db: Connection) -> list[Entry]:
            entries, now = [], time.time()
            for message, conversation, counted in messages:
                row = {"bot": self.bot, "key": message.key, "conversation": conversation, "received_at": now}
                entry_id = db.scalar(self._sql.add_entry, row | {"message": codec.INBOUND.dump(message)})
                if entry_id is None:
                    continue
                nth = self._bump(db, f"messages/{message.sender.id}", 1, now + 60) if counted else 0
                if nth > 1:
                    db.execute(self._sql.update_entry, {"entry": entry_id, "nth_in_minute": nth})
                if conversation:
                    self._touch(db, conversation, message, advance)
                entries.append(Entry(entry_id, conversation, message, now, nth))
            return entries

        return await self._run(work)

    async def mark_read(self, message: Inbound, *, advance: bool) -> None:
        """Keeps the cursor of the chat that a message came from, when it is answered elsewhere."""
        await self._run(lambda db: self._touch(db, conversation_key(self.bot, message.route), message, advance))

    async def pending_ids(self) -> list[int]:
        query = select(inbox.c.id).where(inbox.c.bot == self.bot, inbox.c.message.is_not(None)).order_by(inbox.c.id)
        return await self._run(lambda db: list(db.scalars(query)))

    async def entries(self, ids: Sequence[int]) -> list[Entry]:
        query = select(inbox).where(inbox.c.id.in_(ids), inbox.c.message.is_not(None)).order_by(inbox.c.id)
        return [
            Entry(r.id, r.conversation, codec.INBOUND.load(r.message), r.received_at, r.nth_in_minute, r.attempts)
            for r in await self._run(lambda db: db.execute(query).all())
        ]

    async def settle(self, entries: Sequence[Entry], delivery: Delivery | None = None) -> Progress:
        """Closes entries that need no model, and stores what is said to them instead."""

        def work(db: Connection) -> Progress:
            self._close_entries(db, entries)
            return self._open_delivery(db, delivery) if delivery else Progress()

        return await self._run(work)

    async def forgive(self, entries: Sequence[Entry]) -> None:
        """Takes back the attempts that an orderly stop cut short."""
        if changes := [{"entry": entry.id, "change": -1} for entry in entries]:
            await self._run(lambda db: db.execute(self._sql.count_attempt, changes))

    # A turn

    async def begin(self, entry: Entry, delivery: Delivery) -> Opening | None:
        """None if the entry has been dealt with."""

        def work(db: Connection) -> Opening | None:
            if not db.execute(self._sql.count_attempt, {"entry": entry.id, "change": 1}).rowcount:
                return None
            return Opening(
                replace(delivery, progress=self._open_delivery(db, delivery)),
                self._history(db, entry.conversation),
                self._conversation(db, entry.conversation),
                self._count(db, f"tokens/{entry.message.sender.id}"),
                self._count(db, "tokens"),
            )

        return await self._run(work)

    async def remember(self, entry: Entry, position: int, item: Remembered, merged: Sequence[Entry] = ()) -> None:
        """Adds to the history. The `merged` entries are part of this message, and so are dealt with."""

        def work(db: Connection) -> None:
            self._remember(db, entry, position, item)
            self._close_entries(db, merged)

        await self._run(work)

    async def complete(
        self,
        entry: Entry,
        delivery_id: str,
        answer: list[Segment],
        last: tuple[int, Remembered] | None,
        usage: Usage | None,
    ) -> None:
        """From here on the answer is only delivered, never generated again. No `usage`: no model was asked."""

        def work(db: Connection) -> None:
            if db.execute(self._sql.update_entry, {"entry": entry.id, "message": None}).rowcount:
                if last:
                    self._remember(db, entry, *last)
                db.execute(self._sql.update_delivery, {"delivery": delivery_id, "answer": codec.ANSWER.dump(answer)})
                if usage:
                    self._charge(db, entry, usage)

        await self._run(work)

    async def charge(self, entry: Entry, usage: Usage) -> None:
        await self._run(lambda db: self._charge(db, entry, usage))

    # Deliveries

    async def save_progress(self, delivery_id: str, progress: Progress) -> None:
        row = {"delivery": delivery_id, "progress": codec.PROGRESS.dump(progress)}
        await self._run(lambda db: db.execute(self._sql.update_delivery, row))

    async def delivered(self, delivery_id: str) -> None:
        await self._run(lambda db: db.execute(self._sql.close_delivery, {"delivery": delivery_id}))

    async def undelivered(self) -> list[Delivery]:
        """Complete answers that the chat may not show yet."""
        query = select(deliveries).where(deliveries.c.bot == self.bot, deliveries.c.answer.is_not(None))
        rows = await self._run(lambda db: db.execute(query.order_by(deliveries.c.created_at)).all())
        route, progress, answer = codec.ROUTE.load, codec.PROGRESS.load, codec.ANSWER.load
        return [Delivery(r.id, r.conversation, route(r.route), progress(r.progress), answer(r.answer)) for r in rows]

    async def pause(self, scope: str, seconds: float) -> None:
        row = {"bot": self.bot, "scope": scope, "expires_at": time.time() + seconds}
        await self._run(lambda db: db.execute(self._sql.pause, row))

    async def pauses(self) -> dict[str, float]:
        """The seconds left, by scope."""
        query = select(pauses).where(pauses.c.bot == self.bot, pauses.c.expires_at > time.time())
        return {r.scope: r.expires_at - time.time() for r in await self._run(lambda db: db.execute(query).all())}

    # Conversations

    async def conversation(self, key: str) -> Conversation:
        return await self._run(lambda db: self._conversation(db, key))

    async def knows(self, route: Route) -> bool:
        query = select(conversations.c.key).where(conversations.c.place == conversation_key(self.bot, route)).limit(1)
        return await self._run(lambda db: db.scalar(query)) is not None

    async def cursors(self, since: float, limit: int) -> list[tuple[Route, str]]:
        query = (
            select(conversations.c.place, conversations.c.route, conversations.c.cursor)
            .where(conversations.c.bot == self.bot, conversations.c.updated_at > since, conversations.c.cursor != "")
            .order_by(conversations.c.updated_at.desc())
            .limit(limit)
        )
        newest = {r.place: r for r in reversed(await self._run(lambda db: db.execute(query).all()))}
        return [(codec.ROUTE.load(r.route), r.cursor) for r in reversed(newest.values())]

    async def choose_provider(self, key: str, provider: str) -> None:
        row = {"conversation": key, "provider": provider}
        await self._run(lambda db: db.execute(self._sql.update_conversation, row))

    async def forget(self, key: str, message_ids: Sequence[str]) -> None:
        def work(db: Connection) -> None:
            db.execute(history.delete().where(history.c.conversation == key))
            fresh = {"last_asker": "", "input_tokens": 0, "output_tokens": 0, "forgotten": json.dumps(message_ids)}
            db.execute(self._sql.update_conversation, {"conversation": key} | fresh)

        await self._run(work)

    async def move_question(self, key: str, from_turn: int, to_turn: int) -> None:
        """Drops a turn's answer and hands its question to another turn."""
        turn = (history.c.conversation == key) & (history.c.turn == from_turn)

        def work(db: Connection) -> None:
            db.execute(history.delete().where(turn, history.c.position > 0))
            db.execute(history.update().where(turn).values(turn=to_turn))

        await self._run(work)

    async def summarise(self, key: str, summary: Remembered) -> None:
        """Puts one message in place of every turn up to and including the summary's."""
        older = (history.c.conversation == key) & (history.c.turn <= summary.turn)
        kept = (history.c.turn == summary.turn) & (history.c.position == 0)
        row = {"message": codec.MESSAGE.dump(summary.message), "sources": json.dumps(summary.sources)}

        def work(db: Connection) -> None:
            db.execute(history.delete().where(older, ~kept))
            db.execute(history.update().where(older).values(row))

        await self._run(work)

    # Counters and the reading position

    async def first_time(self, name: str, lasts_s: float) -> bool:
        """True once in `lasts_s`, across restarts."""
        return await self._run(lambda db: self._bump(db, f"told/{name}", 1, time.time() + lasts_s)) == 1

    async def tokens_today(self, user: str) -> int:
        return await self._run(lambda db: self._count(db, f"tokens/{user}"))

    async def position(self) -> str:
        query = select(positions.c.position).where(positions.c.bot == self.bot)
        return await self._run(lambda db: db.scalar(query)) or ""

    async def save_position(self, position: str) -> None:
        await self._run(lambda db: db.execute(self._sql.save_position, {"bot": self.bot, "position": position}))

    async def _run(self, work: Work[T]) -> T:
        def fenced(db: Connection) -> T:
            if self._epoch is not None and db.scalar(self._sql.read_epoch, {"bot": self.bot}) != self._epoch:
                raise LeaseLost(self.bot)
            return work(db)

        return await self._database.run(fenced)

    def _touch(self, db: Connection, key: str, message: Inbound, advance: bool) -> None:
        row = {"key": key, "bot": self.bot, "place": conversation_key(self.bot, message.route)}
        statement = self._sql.advance_conversation if advance and message.cursor else self._sql.touch_conversation
        route = codec.ROUTE.dump(message.route)
        db.execute(statement, row | {"route": route, "cursor": message.cursor, "updated_at": time.time()})

    def _close_entries(self, db: Connection, entries: Sequence[Entry]) -> None:
        if entries:
            db.execute(self._sql.update_entry, [{"entry": entry.id, "message": None} for entry in entries])

    def _open_delivery(self, db: Connection, delivery: Delivery) -> Progress:
        row = {
            "id": delivery.id,
            "bot": self.bot,
            "conversation": delivery.conversation,
            "route": codec.ROUTE.dump(delivery.route),
            "progress": codec.PROGRESS.dump(delivery.progress),
            "answer": None if delivery.answer is None else codec.ANSWER.dump(delivery.answer),
            "created_at": time.time(),
        }
        return codec.PROGRESS.load(db.scalar(self._sql.open_delivery, row))

    def _history(self, db: Connection, key: str) -> list[Remembered]:
        rows = db.execute(self._sql.read_history, {"conversation": key}).all()
        return [Remembered(r.turn, codec.MESSAGE.load(r.message), tuple(json.loads(r.sources))) for r in rows]

    def _remember(self, db: Connection, entry: Entry, position: int, item: Remembered) -> None:
        row = {"conversation": entry.conversation, "turn": item.turn, "position": position}
        content = {"message": codec.MESSAGE.dump(item.message), "sources": json.dumps(item.sources)}
        db.execute(self._sql.remember, row | content | {"created_at": entry.received_at})

    def _conversation(self, db: Connection, key: str) -> Conversation:
        row = db.execute(self._sql.read_conversation, {"conversation": key}).first()
        if not row:
            return Conversation()
        forgotten = tuple(json.loads(row.forgotten))
        return Conversation(row.provider, row.last_asker, row.input_tokens, row.output_tokens, forgotten)

    def _charge(self, db: Connection, entry: Entry, usage: Usage) -> None:
        asker, midnight = entry.message.sender.id, (time.time() // DAY_S + 1) * DAY_S
        spent = {"read": usage.input_tokens, "written": usage.output_tokens, "last_asker": asker}
        db.execute(self._sql.add_usage, {"conversation": entry.conversation} | spent)
        for name in (f"tokens/{asker}", "tokens"):
            self._bump(db, name, usage.input_tokens + usage.output_tokens, midnight)

    def _bump(self, db: Connection, name: str, amount: int, expires_at: float) -> int:
        row = {"bot": self.bot, "name": name, "amount": amount, "expires_at": expires_at, "now": time.time()}
        total: int = db.scalar(self._sql.bump, row)
        return total

    def _count(self, db: Connection, name: str) -> int:
        return db.scalar(self._sql.read_counter, {"bot": self.bot, "name": name, "now": time.time()}) or 0
