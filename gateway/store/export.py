"""The transcript in the format that docs/privacy.md promises."""

from collections.abc import AsyncIterator, Iterable, Mapping
from datetime import UTC, datetime
from functools import partial
from urllib.parse import unquote

from sqlalchemy import ColumnElement, Connection, false, or_, select

from channels.files import StoredFile
from channels.inbound import Attachment
from config.payloads import Json
from gateway.store import codec
from gateway.store.database import Database
from gateway.store.errors import UnreadableRow
from gateway.store.keys import UNKNOWN_AUTHOR, key_part, parts_of
from gateway.store.kinds import KINDS
from gateway.store.offline import transact_patiently
from gateway.store.records import Exchange
from gateway.store.scope import AnyRow, under
from gateway.store.tables import chats, items, turns
from gateway.store.usage import Selection
from providers.messages import AssistantMessage

Moved = dict[tuple[str, str], str]
"""The present id of each chat that has moved, by its bot and its identity."""
BATCH = 100


async def exported_turns(database: Database, names: Mapping[str, str], selection: Selection) -> AsyncIterator[Json]:
    """Oldest first. `names` gives each bot's channel. Each batch is a transaction, so a slow reader holds no lock."""
    moved = await transact_patiently(database, _moved_chats, writes=False)
    conditions, after = _selected(names, moved, selection), -1
    while batch := await transact_patiently(database, partial(_read, names, moved, conditions, after), writes=False):
        after = batch[-1]["turn"]
        for turn in batch:
            yield turn


def _moved_chats(db: Connection) -> Moved:
    return {(row.bot, row.identity): row.id for row in db.execute(select(chats).where(chats.c.id != chats.c.identity))}


def _selected(names: Mapping[str, str], moved: Moved, selection: Selection) -> list[ColumnElement[bool]]:
    bots = [bot for bot, name in names.items() if selection.channel in (None, name)]
    starts = bots
    if selection.chat is not None:
        chat = key_part(selection.chat)
        starts = [f"{bot}/{chat}" for bot in bots]
        starts += [f"{bot}/{identity}" for (bot, identity), id in moved.items() if id == chat and bot in bots]
    # The web chat's notices are kept as turns, and are the only ones at this place.
    conditions = [
        turns.c.sequence.is_distinct_from(0),
        or_(false(), *(under(turns.c.conversation, start) for start in starts)),
    ]
    if selection.user is not None:
        conditions.append(turns.c.author == key_part(selection.user))
    if selection.since is not None:
        conditions.append(turns.c.asked_at >= selection.since)
    if selection.before is not None:
        conditions.append(turns.c.asked_at < selection.before)
    return conditions


def _read(
    names: Mapping[str, str], moved: Moved, conditions: list[ColumnElement[bool]], after: int, db: Connection
) -> list[Json]:
    rows = db.execute(select(turns).where(turns.c.id > after, *conditions).order_by(turns.c.id).limit(BATCH)).all()
    return [_exported(db, row, names, moved) | _added(db, row.id) for row in rows]


def _added(db: Connection, turn: int) -> Json:
    return {name: value for kind in KINDS if callable(kind.export) for name, value in kind.export(db, turn).items()}


def _exported(db: Connection, row: AnyRow, names: Mapping[str, str], moved: Moved) -> Json:
    stored = select(items.c.message).where(items.c.turn == row.id).order_by(items.c.position)
    try:
        exchange, messages = codec.EXCHANGE.load(row.exchange), [codec.MESSAGE.load(m) for m in db.scalars(stored)]
        state = "deleted" if row.deleted else "unfinished" if row.sequence is None else "complete"
    except UnreadableRow:
        exchange, messages, state = Exchange(), [], "unreadable"
    place, asked, author = parts_of(row.conversation), exchange.asked, unquote(row.author)
    calls = [call for message in messages if isinstance(message, AssistantMessage) for call in message.tool_calls]
    return {
        "turn": row.id,
        "repeats": row.question_id if row.question_id != row.id else None,
        "time": datetime.fromtimestamp(row.asked_at, UTC).isoformat(timespec="seconds"),
        "channel": names[place.bot],
        "chat": unquote(moved.get((place.bot, place.chat), place.chat)),
        "thread": unquote(place.thread) or None,
        "user": None if author in ("", UNKNOWN_AUTHOR) else author,
        "user_name": (asked[0].sender.name or None) if asked else None,
        "state": state,
        "question": "\n\n".join(exchange.reworded.get(message.id, message.text) for message in asked),
        "question_files": _names(file for message in asked for file in message.attachments),
        "heard": list(exchange.heard),
        "tools": [call.name for call in calls],
        "answer": "\n\n".join(each.text for each in exchange.answer if each.kind in ("answer", "code")),
        "answer_files": _names(exchange.files),
        "notes": [each.text for each in exchange.answer if each.kind == "note"],
    }


def _names(files: Iterable[Attachment | StoredFile]) -> list[str]:
    return [file.name for file in files]
