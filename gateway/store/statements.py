"""The statements that every reply runs, built once: building one costs more than running it."""

from functools import cache
from typing import Any

from sqlalchemy import Double, Table, and_, bindparam, case, select
from sqlalchemy.dialects.sqlite import insert as sqlite_insert

from gateway.store.tables import conversations, counters, deliveries, history, inbox, leases, pauses, positions


class Statements:
    def __init__(self, dialect: str) -> None:
        self._dialect = dialect
        self.add_entry = self.insert(inbox).on_conflict_do_nothing().returning(inbox.c.id)
        this_entry = and_(inbox.c.id == bindparam("entry"), inbox.c.message.is_not(None))
        self.update_entry = inbox.update().where(this_entry)
        self.count_attempt = self.update_entry.values(attempts=inbox.c.attempts + bindparam("change"))

        self.touch_conversation = self.upsert(conversations, "route", "updated_at")
        self.advance_conversation = self.upsert(conversations, "route", "updated_at", "cursor")
        this_conversation = conversations.c.key == bindparam("conversation")
        self.update_conversation = conversations.update().where(this_conversation)
        self.read_conversation = select(
            *conversations.c["provider", "last_asker", "input_tokens", "output_tokens", "forgotten"]
        ).where(this_conversation)
        self.add_usage = self.update_conversation.values(
            input_tokens=conversations.c.input_tokens + bindparam("read"),
            output_tokens=conversations.c.output_tokens + bindparam("written"),
        )

        self.remember = self.insert(history).on_conflict_do_nothing()
        self.read_history = (
            select(*history.c["turn", "message", "sources"])
            .where(history.c.conversation == bindparam("conversation"))
            .order_by(history.c.turn, history.c.position)
        )

        self.open_delivery = self.upsert(deliveries, "answer").returning(deliveries.c.progress)
        self.update_delivery = deliveries.update().where(deliveries.c.id == bindparam("delivery"))
        self.close_delivery = deliveries.delete().where(deliveries.c.id == bindparam("delivery"))

        self.bump = self._bump()
        self.read_counter = select(counters.c.amount).where(
            counters.c.bot == bindparam("bot"),
            counters.c.name == bindparam("name"),
            counters.c.expires_at > bindparam("now"),
        )
        self.pause = self.upsert(pauses, "expires_at")
        self.save_position = self.upsert(positions, "position")
        # The lock makes a takeover wait for this transaction, so the new owner sees all that the old one wrote.
        self.read_epoch = (
            select(leases.c.epoch).where(leases.c.bot == bindparam("bot")).with_for_update(read=True, key_share=True)
        )

    def insert(self, table: Table) -> Any:
        if self._dialect == "sqlite":
            return sqlite_insert(table)
        from sqlalchemy.dialects.postgresql import insert

        return insert(table)

    def upsert(self, table: Table, *columns: str) -> Any:
        insert = self.insert(table)
        changes = {name: insert.excluded[name] for name in columns}
        return insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=changes)

    def _bump(self) -> Any:
        insert = self.insert(counters)
        expired = counters.c.expires_at <= bindparam("now", type_=Double)
        changes = {
            "amount": case((expired, 0), else_=counters.c.amount) + insert.excluded.amount,
            "expires_at": case((expired, insert.excluded.expires_at), else_=counters.c.expires_at),
        }
        upsert = insert.on_conflict_do_update(index_elements=list(counters.primary_key), set_=changes)
        return upsert.returning(counters.c.amount)


statements_for = cache(Statements)
