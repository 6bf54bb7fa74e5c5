"""The statements that every reply runs, built once: building one costs more than running it."""

from functools import cache
from typing import Any

from sqlalchemy import Double, Table, bindparam, case, select
from sqlalchemy.dialects.sqlite import insert as sqlite_insert

from gateway.store.tables import (
    blob_uses,
    blobs,
    channel_state,
    conversations,
    counters,
    inbox,
    is_pending,
    items,
    leases,
    pauses,
    summaries,
    turns,
    usage,
)


class Statements:
    def __init__(self, dialect: str) -> None:
        self._dialect = dialect
        self.add_job = self.insert(inbox).on_conflict_do_nothing().returning(inbox.c.id)
        self.update_job = inbox.update().where(inbox.c.id == bindparam("entry"), is_pending)
        self.rewrite_job = self.update_job.returning(inbox.c.id, inbox.c.progress)
        self.update_unanswered_job = self.update_job.where(inbox.c.state != "answered")
        self.find_recent_job = select(inbox.c.id).where(
            inbox.c.received_at > bindparam("since"),
            inbox.c.conversation == bindparam("conversation"),
            inbox.c.author == bindparam("author"),
        )

        self.touch_conversation = self.upsert(conversations, "route", "updated_at")
        self.keep_conversation_alive = self.upsert(conversations, "updated_at")
        self.advance_conversation = self.upsert(conversations, "route", "updated_at", "cursor")
        this_conversation = conversations.c.key == bindparam("conversation")
        self.update_conversation = conversations.update().where(this_conversation)
        self.read_conversation = select(
            *conversations.c["provider", "input_tokens", "output_tokens", "forgotten", "sequence", "images_after"]
        ).where(this_conversation)
        self.step_conversation = self.update_conversation.values(
            sequence=conversations.c.sequence + bindparam("step")
        ).returning(*conversations.c["sequence", "cleared", "erased"])

        self.save_turn = self.upsert(
            turns, "sequence", "in_history", "prefix", "sources", "exchange", "untrusted", "addresses"
        )
        self.add_item = self.upsert(items, "message", "images")
        self.read_latest_turn = (
            select(turns)
            .where(
                turns.c.conversation == bindparam("conversation"),
                turns.c.sequence > 0,
                turns.c.author != "",
                turns.c.asked_at >= bindparam("since"),
            )
            .order_by(turns.c.sequence.desc())
            .limit(1)
        )
        self.read_latest_turn_by = self.read_latest_turn.where(turns.c.author == bindparam("author"))
        self.read_summary = select(summaries).where(summaries.c.conversation == bindparam("conversation"))
        self.read_history = (
            select(*(column for column in turns.c if column is not turns.c.exchange), items)
            .join_from(turns, items, items.c.turn == turns.c.id)
            .where(
                turns.c.conversation == bindparam("conversation"),
                turns.c.sequence > bindparam("after"),
                turns.c.sequence <= bindparam("through"),
                turns.c.in_history,
            )
            .order_by(turns.c.sequence, items.c.position)
        )
        self.save_blob = self.upsert(blobs, "stored_at")
        self.use_blob = self.insert(blob_uses).on_conflict_do_nothing()

        measured = [column.name for column in usage.c if column.name not in ("id", "chat", "person")]
        self.save_call = self.upsert(usage, *measured)

        self.add_to_counters = self._add_to_counters()
        self.add_to_counter = self.add_to_counters.returning(counters.c.amount)
        self.read_counters = select(counters.c.name, counters.c.amount).where(
            counters.c.bot == bindparam("bot"),
            counters.c.name.in_(bindparam("names", expanding=True)),
            counters.c.expires_at > bindparam("now"),
        )
        self.read_counter = select(counters.c.amount).where(
            counters.c.bot == bindparam("bot"),
            counters.c.name == bindparam("name"),
            counters.c.expires_at > bindparam("now"),
        )
        self.pause = self.upsert(pauses, "expires_at")
        self.save_state = self.upsert(channel_state, "value", "expires_at")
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

    def _add_to_counters(self) -> Any:
        insert = self.insert(counters)
        expired = counters.c.expires_at <= bindparam("now", type_=Double)
        changes = {
            "amount": case((expired, 0), else_=counters.c.amount) + insert.excluded.amount,
            "expires_at": case((expired, insert.excluded.expires_at), else_=counters.c.expires_at),
        }
        return insert.on_conflict_do_update(index_elements=list(counters.primary_key), set_=changes)


statements_for = cache(Statements)
