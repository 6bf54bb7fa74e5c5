"""The transcript in the format that docs/privacy.md promises."""

import re
from collections.abc import AsyncIterator, Iterable, Mapping
from datetime import UTC, datetime
from functools import partial
from typing import Any
from urllib.parse import unquote

from sqlalchemy import ColumnElement, Connection, false, or_, select

from channels.files import StoredFile
from channels.inbound import Attachment
from gateway.store import codec
from gateway.store.database import Database
from gateway.store.errors import UnreadableRow
from gateway.store.keys import UNKNOWN_AUTHOR, key_part, parts_of
from gateway.store.offline import transact_patiently
from gateway.store.records import Exchange
from gateway.store.scope import AnyRow, of_bot
from gateway.store.tables import items, turns
from gateway.store.usage import Selection
from providers.messages import AssistantMessage

Json = dict[str, Any]
BATCH = 100
RECORDING = re.compile(r'^\[Recording "[^\n]*", transcribed\]\n((?:[^\[].*\n)*?.*)\n\[End of recording\]$', re.M)
"""The words of a voice note are kept only in the question that the model read."""


async def exported_turns(database: Database, names: Mapping[str, str], selection: Selection) -> AsyncIterator[Json]:
    """Oldest first. `names` gives each bot's channel. Each batch is a transaction, so a slow reader holds no lock."""
    conditions, after = _selected(names, selection), -1
    while batch := await transact_patiently(database, partial(_read, names, conditions, after), writes=False):
        after = batch[-1]["turn"]
        for turn in batch:
            yield turn


def _selected(names: Mapping[str, str], selection: Selection) -> list[ColumnElement[bool]]:
    chat = "" if selection.chat is None else f"/{key_part(selection.chat)}"
    bots = [bot for bot, name in names.items() if selection.channel in (None, name)]
    # The web chat's notices are kept as turns, and are the only ones at this place.
    conditions = [
        turns.c.sequence.is_distinct_from(0),
        or_(false(), *(of_bot(turns.c.conversation, f"{bot}{chat}") for bot in bots)),
    ]
    if selection.user is not None:
        conditions.append(turns.c.author == key_part(selection.user))
    if selection.since is not None:
        conditions.append(turns.c.asked_at >= selection.since)
    if selection.before is not None:
        conditions.append(turns.c.asked_at < selection.before)
    return conditions


def _read(names: Mapping[str, str], conditions: list[ColumnElement[bool]], after: int, db: Connection) -> list[Json]:
    rows = db.execute(select(turns).where(turns.c.id > after, *conditions).order_by(turns.c.id).limit(BATCH)).all()
    return [_exported(db, row, names) for row in rows]


def _exported(db: Connection, row: AnyRow, names: Mapping[str, str]) -> Json:
    stored = select(items.c.message).where(items.c.turn == row.id).order_by(items.c.position)
    try:
        exchange, messages = codec.EXCHANGE.load(row.exchange), [codec.MESSAGE.load(m) for m in db.scalars(stored)]
        state = "unfinished" if row.sequence is None else "complete"
    except UnreadableRow:
        exchange, messages, state = Exchange(), [], "unreadable"
    place, asked, author = parts_of(row.conversation), exchange.asked, unquote(row.author)
    calls = [call for message in messages if isinstance(message, AssistantMessage) for call in message.tool_calls]
    return {
        "turn": row.id,
        "repeats": row.question_id if row.question_id != row.id else None,
        "time": datetime.fromtimestamp(row.asked_at, UTC).isoformat(timespec="seconds"),
        "channel": names[place.bot],
        "chat": unquote(place.chat),
        "thread": unquote(place.thread) or None,
        "user": None if author in ("", UNKNOWN_AUTHOR) else author,
        "user_name": (asked[0].sender.name or None) if asked else None,
        "state": state,
        "question": "\n\n".join(message.text for message in asked),
        "question_files": _names(file for message in asked for file in message.attachments),
        "heard": RECORDING.findall(messages[0].text) if messages and any(m.attachments for m in asked) else [],
        "tools": [call.name for call in calls],
        "answer": "\n\n".join(each.text for each in exchange.answer if each.kind in ("answer", "code")),
        "answer_files": _names(exchange.files),
        "notes": [each.text for each in exchange.answer if each.kind == "note"],
    }


def _names(files: Iterable[Attachment | StoredFile]) -> list[str]:
    return [file.name for file in files]
