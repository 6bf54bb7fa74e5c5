"""One turn as rows: its own, one for each of its items, and one for each of its sources."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from urllib.parse import unquote

import structlog
from sqlalchemy import ColumnElement, Connection, bindparam, select

from gateway.store import codec
from gateway.store.blobs import release_blobs
from gateway.store.errors import UnreadableRow
from gateway.store.keys import SET_ASIDE, key_part
from gateway.store.records import Item, Source, TurnRecord
from gateway.store.scope import AnyRow, insert_new, upsert
from gateway.store.tables import blob_uses, conversations, feedback, inbox, is_pending, items, sources, summaries, turns

log = structlog.get_logger()

TOLD_SOURCES = select(sources).where(sources.c.kind != "quote").order_by(sources.c.turn, sources.c.position)
_SOURCES = TOLD_SOURCES.where(sources.c.turn == bindparam("turn"))
_ITEMS = select(items).where(items.c.turn == bindparam("turn"))
_CHANGING = ("sequence", "in_history", "prefix", "exchange", "untrusted", "addresses")


def save_turn(
    db: Connection, conversation: str, record: TurnRecord, positions: Sequence[int], *, in_history: bool
) -> None:
    """Stores the items at these positions. A turn only ever gains sources."""
    row = {name: getattr(record, name) for name in ("id", "question_id", "asked_at", "base", "sequence", "prefix")}
    row |= {"conversation": conversation, "author": key_part(record.author), "in_history": in_history}
    row |= {"exchange": codec.EXCHANGE.dump(record.exchange)}
    row |= {"untrusted": record.untrusted, "addresses": " ".join(record.addresses)}
    db.execute(upsert(db, turns, *_CHANGING), row)
    if positions:
        db.execute(upsert(db, items, "message", "images"), [_item_row(record, position) for position in positions])
    # Even a question that was never read holds what it quotes.
    quoted = [message.quoted for message in record.exchange.asked if message.quoted]
    quotes = [Source("quote", each.id, each.author_id) for each in quoted]
    if numbered := [*enumerate(quotes, -len(quotes)), *enumerate(record.sources)]:
        db.execute(insert_new(db, sources), [_source_row(record.id, *each) for each in numbered])


def whole_turn(db: Connection, row: AnyRow | None) -> TurnRecord | None:
    record = read_turn(db, row, item_rows(db, row.id), whole=True) if row else None
    if record:
        record.sources = sources_by_turn(db.execute(_SOURCES, {"turn": record.id})).get(record.id, ())
    return record


def read_turn(db: Connection, row: AnyRow, its_items: Sequence[AnyRow], *, whole: bool) -> TurnRecord | None:
    """Without its sources. A turn that cannot be read is left out of the history for good, and costs nothing else."""
    author = unquote(row.author)
    record = TurnRecord(row.id, row.question_id, author, row.asked_at, row.base, row.sequence, row.prefix)
    record.untrusted = row.untrusted
    record.addresses = tuple(row.addresses.split())
    try:
        for item in its_items:
            images = codec.FILES.load(item.images) if item.images else ()
            record.items[item.position] = Item(codec.MESSAGE.load(item.message), images)
        if whole:
            record.exchange = codec.EXCHANGE.load(row.exchange)
    except UnreadableRow as error:
        log.error("unreadable row set aside", table=turns.name, row=row.id, cause=str(error))
        db.execute(turns.update().where(turns.c.id == row.id).values(in_history=False))
        return None
    return record


def item_rows(db: Connection, turn: int) -> Sequence[AnyRow]:
    return db.execute(_ITEMS, {"turn": turn}).all()


def sources_by_turn(rows: Iterable[AnyRow]) -> dict[int, tuple[Source, ...]]:
    return {
        turn: tuple(Source(row.kind, unquote(row.id), unquote(row.author)) for row in its_rows)
        for turn, its_rows in groupby(rows, key=lambda row: row.turn)
    }


def delete_turns(db: Connection, *conditions: ColumnElement[bool]) -> None:
    """The files of an answer that is still being delivered are left for the upkeep."""
    ids = select(turns.c.id).where(*conditions)
    release_blobs(db, blob_uses.c.job.in_(ids), blob_uses.c.job.not_in(select(inbox.c.id).where(is_pending)))
    db.execute(feedback.delete().where(feedback.c.job.in_(ids)))
    db.execute(turns.delete().where(*conditions))


def set_aside(db: Connection, *conditions: ColumnElement[bool]) -> None:
    """Keeps these turns for export only."""
    db.execute(turns.update().where(*conditions).values(conversation=turns.c.conversation + SET_ASIDE))


def note_rewrite(db: Connection, conversation: str, sequence: int | None) -> int:
    """Words have been taken out of the turn at this `sequence`. Gives how many summaries held them, and are deleted.

    Without its summary, a history is again made of its turns.
    """
    if not sequence:
        return 0
    this = conversations.c.key == conversation
    db.execute(conversations.update().where(this).values(rewrites=conversations.c.rewrites + 1))
    covering = summaries.c.conversation == conversation, summaries.c.through >= sequence
    return db.execute(summaries.delete().where(*covering)).rowcount


def _source_row(turn: int, position: int, source: Source) -> dict[str, object]:
    ids = {"id": key_part(source.id), "author": key_part(source.author)}
    return {"turn": turn, "position": position, "kind": source.kind, **ids}


def _item_row(record: TurnRecord, position: int) -> dict[str, object]:
    message, images = record.items[position]
    row = {"turn": record.id, "position": position, "message": codec.MESSAGE.dump(message)}
    return row | {"images": codec.FILES.dump(images) if images else None}


def uploads_of(record: TurnRecord) -> set[str]:
    return {file.blob for message in record.exchange.asked for file in message.attachments if file.blob}


def files_of(record: TurnRecord) -> set[str]:
    images = [image for item in record.items.values() for image in item.images]
    return {file.blob for file in (*images, *record.exchange.files)}
