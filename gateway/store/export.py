"""The transcript in the format that docs/operating/privacy.md promises."""

from collections.abc import AsyncIterator, Iterable, Mapping
from functools import partial
from urllib.parse import unquote

from sqlalchemy import ColumnElement, Connection, false, or_, select

from channels.files import StoredFile
from channels.inbound import Attachment
from config.payloads import Json
from gateway.store import codec
from gateway.store.activity import iso_time
from gateway.store.database import Database
from gateway.store.errors import UnreadableRow
from gateway.store.keys import UNKNOWN_AUTHOR, key_part, parts_of
from gateway.store.kinds import KINDS
from gateway.store.offline import transact_patiently
from gateway.store.records import Exchange
from gateway.store.schedules import owned_by
from gateway.store.scope import AnyRow, under
from gateway.store.tables import chats, facts, items, outcomes, turns
from gateway.store.timeline import timeline
from gateway.store.turn_rows import whole_turn
from gateway.store.usage import Selection
from providers.messages import AssistantMessage

Moved = dict[tuple[str, str], str]
"""The present id of each chat that has moved, by its bot and its identity."""
BATCH = 100
_NO_DETAIL: Json = {"outcome": None, "cause": None, "timeline": []}


async def exported_turns(
    database: Database, names: Mapping[str, str], selection: Selection, *, full: bool = False
) -> AsyncIterator[Json]:
    """Oldest first. `names` gives each bot's channel. Each batch is a transaction, so a slow reader holds no lock."""
    moved = await transact_patiently(database, _moved_chats, writes=False)
    conditions, after = _selected(names, moved, selection), -1
    while batch := await transact_patiently(
        database, partial(_read, names, moved, conditions, after, full), writes=False
    ):
        after = batch[-1]["turn"]
        for turn in batch:
            yield turn
    if selection.user is not None:
        for row in await transact_patiently(database, partial(_kept_for, names, moved, selection, full), writes=False):
            yield row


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
    names: Mapping[str, str],
    moved: Moved,
    conditions: list[ColumnElement[bool]],
    after: int,
    full: bool,
    db: Connection,
) -> list[Json]:
    rows = db.execute(select(turns).where(turns.c.id > after, *conditions).order_by(turns.c.id).limit(BATCH)).all()
    ids = [row.id for row in rows]
    stored, added = _stored_messages(db, ids), _added(db, ids)
    return [
        _exported(row, stored[row.id], names, moved) | added[row.id] | (_detail(db, row) if full else {})
        for row in rows
    ]


def _stored_messages(db: Connection, ids: list[int]) -> dict[int, list[str]]:
    stored: dict[int, list[str]] = {turn: [] for turn in ids}
    query = select(*items.c["turn", "message"]).where(items.c.turn.in_(ids)).order_by(items.c.turn, items.c.position)
    for turn, message in db.execute(query):
        stored[turn].append(message)
    return stored


def _detail(db: Connection, turn: AnyRow) -> Json:
    entry = db.execute(select(outcomes).where(outcomes.c.job == turn.id)).first()
    if not entry:
        return dict(_NO_DETAIL)
    return {
        "outcome": entry.outcome,
        "cause": entry.cause or None,
        "timeline": timeline(db, entry, whole_turn(db, turn)),
    }


def _kept_for(names: Mapping[str, str], moved: Moved, selection: Selection, full: bool, db: Connection) -> list[Json]:
    """A person's facts and schedules, which have no date. They have a turn's fields, so that all rows fit one table."""
    blank = dict.fromkeys(("turn", "repeats", "time", "channel", "chat", "thread", "user", "user_name", "state"))
    blank |= _said(Exchange(), []) | _added(db, [-1])[-1] | (_NO_DETAIL if full else {})
    user, rows = selection.user or "", []
    for bot in (bot for bot, name in names.items() if selection.channel in (None, name)):
        theirs = blank | {"channel": names[bot], "user": user}
        saved = select(facts).where(facts.c.bot == bot, facts.c.author == key_part(user)).order_by(facts.c.id)
        for fact in db.execute(saved):
            chat = fact.chat.partition("/")[0]
            rows.append(
                theirs | {"chat": unquote(moved.get((bot, chat), chat)), "state": "fact", "question": fact.text}
            )
        for stored in owned_by(db, bot, user):
            each = stored.schedule
            notes = [f"next run: {iso_time(stored.due_at)}", *([f"{each.cron} ({each.timezone})"] if each.cron else [])]
            place = {"chat": each.chat, "thread": each.thread or None}
            rows.append(theirs | place | {"state": "schedule", "question": each.text or each.prompt, "notes": notes})
    return [row for row in rows if selection.chat in (None, row["chat"])]


def _added(db: Connection, ids: list[int]) -> dict[int, Json]:
    """By turn, the fields that other kinds of record add."""
    kinds = [kind.export(db, ids) for kind in KINDS if callable(kind.export)]
    return {turn: {name: value for fields in kinds for name, value in fields[turn].items()} for turn in ids}


def _exported(row: AnyRow, stored: list[str], names: Mapping[str, str], moved: Moved) -> Json:
    try:
        exchange, messages = codec.EXCHANGE.load(row.exchange), [codec.MESSAGE.load(m) for m in stored]
        state = "deleted" if row.deleted else "unfinished" if row.sequence is None else "complete"
    except UnreadableRow:
        exchange, messages, state = Exchange(), [], "unreadable"
    place, asked, author = parts_of(row.conversation), exchange.asked, unquote(row.author)
    calls = [call for message in messages if isinstance(message, AssistantMessage) for call in message.tool_calls]
    return {
        "turn": row.id,
        "repeats": row.question_id if row.question_id != row.id else None,
        "time": iso_time(row.asked_at),
        "channel": names[place.bot],
        "chat": unquote(moved.get((place.bot, place.chat), place.chat)),
        "thread": unquote(place.thread) or None,
        "user": None if author in ("", UNKNOWN_AUTHOR) else author,
        "user_name": (asked[0].sender.name or None) if asked else None,
        "state": state,
        **_said(exchange, [call.name for call in calls]),
    }


def _said(exchange: Exchange, tools: list[str]) -> Json:
    return {
        "question": exchange.question,
        "question_files": _names(file for message in exchange.asked for file in message.attachments),
        "heard": list(exchange.heard),
        "tools": tools,
        "answer": exchange.answer_text,
        "answer_files": _names(exchange.files),
        "notes": [each.text for each in exchange.answer if each.kind == "note"],
    }


def _names(files: Iterable[Attachment | StoredFile]) -> list[str]:
    return [file.name for file in files]
