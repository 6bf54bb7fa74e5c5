"""Reads a conversation back for a chat that keeps no messages of its own."""

import json
from dataclasses import dataclass
from itertools import groupby

from sqlalchemy import Connection, select

from channels.inbound import Inbound
from gateway.store import codec
from gateway.store.database import Database
from gateway.store.tables import history, inbox
from providers.messages import Message


@dataclass(frozen=True, slots=True)
class PastTurn:
    messages: list[Message]
    """The question comes first."""
    sources: list[str]
    asked_at: float
    entry_key: str | None
    """The key of the message that began the turn, while the inbox still knows it."""
    began_at: float
    """Later than `asked_at` when the question was answered again."""
    finished: bool


async def read_transcript(
    database: Database, bot: str, conversation: str
) -> tuple[list[PastTurn], list[tuple[Inbound, float]]]:
    """The turns in the history, and the messages not yet dealt with, each with the time of its arrival."""
    pending_query = select(inbox.c.message, inbox.c.received_at).where(
        inbox.c.bot == bot, inbox.c.message.is_not(None), inbox.c.conversation == conversation
    )
    history_query = (
        select(history, inbox.c.key, inbox.c.received_at, inbox.c.message.is_(None).label("finished"))
        .outerjoin(inbox, inbox.c.id == history.c.turn)
        .where(history.c.conversation == conversation)
        .order_by(history.c.turn, history.c.position)
    )

    def work(db: Connection) -> tuple[list[PastTurn], list[tuple[Inbound, float]]]:
        # In this order, a message that moves on meanwhile is read twice rather than not at all.
        pending = [(codec.INBOUND.load(row.message), row.received_at) for row in db.execute(pending_query)]
        turns = []
        for _, group in groupby(db.execute(history_query), key=lambda row: row.turn):
            first, *_ = rows = list(group)
            messages, sources = [codec.MESSAGE.load(row.message) for row in rows], json.loads(first.sources)
            began_at = first.received_at or first.created_at
            turns.append(PastTurn(messages, sources, first.created_at, first.key, began_at, first.finished))
        return turns, pending

    return await database.run(work)
