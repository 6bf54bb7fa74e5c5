"""What safe defaults need to know of stored records. Like every migration, it imports none of the gateway's classes."""

import json
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, CursorResult, Text, false, text, true

revision = "0003"
down_revision = "0002"

UNREADABLE = (ValueError, TypeError, KeyError, IndexError, AttributeError)
NOBODY_KNOWN = "%3F"
"""Stands for the person in a private room in which nobody has written."""


def upgrade() -> None:
    _mark_untrusted_text()
    op.add_column("schedules", Column("paused", Boolean, nullable=False, server_default=false()))
    op.add_column("facts", Column("author_name", Text, nullable=False, server_default=""))
    op.add_column("conversations", Column("erased", BigInteger, nullable=False, server_default="0"))
    op.execute("UPDATE conversations SET erased = cleared")
    _keep_private_conversations_apart()


def _mark_untrusted_text() -> None:
    """Nobody judged what was stored so far, so it is untrusted unless it plainly holds only its asker's words."""
    op.add_column("turns", Column("untrusted", Boolean, nullable=False, server_default=true()))
    op.add_column("turns", Column("addresses", Text, nullable=False, server_default=""))
    db = op.get_bind()
    for turn in db.scalars(text("SELECT id FROM turns WHERE author != '' AND author NOT LIKE 'api%'")).all():
        if _holds_only_askers_words(turn):
            db.execute(text("UPDATE turns SET untrusted = FALSE WHERE id = :turn"), {"turn": turn})
    for key in db.scalars(text("SELECT conversation FROM summaries")).all():
        stored = db.scalar(text("SELECT summary FROM summaries WHERE conversation = :key"), {"key": key})
        try:
            summary = json.loads(stored)
            summary["value"]["untrusted"] = bool(summary["value"]["text"])
        except UNREADABLE:
            continue
        change = text("UPDATE summaries SET summary = :summary WHERE conversation = :key")
        db.execute(change, {"key": key, "summary": json.dumps(summary, separators=(",", ":"))})


def _holds_only_askers_words(turn: int) -> bool:
    db, this = op.get_bind(), {"turn": turn}
    row = db.execute(text("SELECT sources, exchange FROM turns WHERE id = :turn"), this).one()
    messages = db.scalars(text("SELECT message FROM turn_items WHERE turn = :turn"), this).all()
    try:
        asked = _value(row.exchange)["asked"]
        # The first release kept too little of a question to tell. Its turns have no key.
        if any(not each["key"] or each.get("quoted") or each.get("forwarded") for each in asked):
            return False
        if any(each["sender"]["id"].startswith("api:") for each in asked):
            return False
        own = {each["route"].get("reply_to") for each in asked}
        if any(source not in own and not source.startswith("fact ") for source in _value(row.sources)):
            return False
        return all(_value(message).get("tool_name") != "fetch_url" for message in messages)
    except UNREADABLE:
        return False


def _value(stored: str) -> Any:
    return json.loads(stored)["value"]


# Private conversations


def _keep_private_conversations_apart() -> None:
    """A Matrix room kept one history whoever was in it. Each person's private part now gets a key of its own."""
    for key in _sql("SELECT key FROM conversations WHERE bot LIKE 'matrix:%' AND key = place").scalars().all():
        row = dict(_sql("SELECT * FROM conversations WHERE key = :key", key=key).mappings().one())
        with suppress(*UNREADABLE):
            _split_conversation(row, _value(row["route"]))
    for row in map(dict, _sql("SELECT * FROM schedules WHERE bot LIKE 'matrix:%' AND name = ''").mappings().all()):
        keys = _sql("SELECT key FROM conversations WHERE bot = :bot", bot=row["bot"]).scalars()
        chat, owner = f"{row['bot']}/{row['chat']}/", f"/={row['author']}"
        # Nothing says where it was made, so it is private if its author has ever had this room to themselves.
        if any(key.startswith(chat) and key.endswith(owner) for key in keys.all()):
            with suppress(*UNREADABLE):
                schedule = _dump(_value(row["schedule"]) | {"private": True})
                _sql("UPDATE schedules SET schedule = :schedule WHERE id = :id", schedule=schedule, id=row["id"])


def _split_conversation(row: dict[str, Any], route: dict[str, Any]) -> None:
    key = row["key"]
    turns = _sql("SELECT id, author FROM turns WHERE conversation = :key ORDER BY id", key=key).all()
    jobs = _sql("SELECT id, author, job FROM inbox WHERE conversation = :key ORDER BY id", key=key).all()
    people = [each.author for each in (*turns, *jobs) if _is_person(each.author)]
    latest = (people[-1] if people else NOBODY_KNOWN) if route.get("private") else ""

    # An audience is a person, or empty for the whole room. What no person asked for goes with the turn before it.
    known = [_audience_of(turn) for turn in turns]
    audience = next((each for each in known if each is not None), latest)
    audiences: dict[int, str] = {}
    for turn, own in zip(turns, known, strict=True):
        audience = audience if own is None else own
        audiences[turn.id] = audience
        if audience:
            _sql("UPDATE turns SET conversation = :key WHERE id = :id", key=f"{key}={audience}", id=turn.id)
    for entry in (each for each in jobs if each.job):
        with suppress(*UNREADABLE):
            job = _value(entry.job)
            if job["route"].get("private"):
                person = entry.author if _is_person(entry.author) else latest or NOBODY_KNOWN
                person = audiences.get(entry.id) or person
                audiences[entry.id] = person
                job |= {"conversation": f"{key}={person}", "route": job["route"] | {"person": unquote(person)}}
                values = {"key": job["conversation"], "job": _dump(job), "id": entry.id}
                _sql("UPDATE inbox SET conversation = :key, job = :job WHERE id = :id", **values)

    parts = set(audiences.values()) or {latest}
    for person in parts - {""}:
        own_route = _dump(route | {"private": True, "person": unquote(person)})
        columns, values = ", ".join(row), row | {"key": f"{key}={person}", "route": own_route}
        if person != latest:
            # The time says until when the room's messages are private, and the cursor belongs to its present audience.
            asked = _sql("SELECT max(asked_at) FROM turns WHERE conversation = :key", key=values["key"]).scalar()
            values |= {"updated_at": asked or row["updated_at"], "cursor": ""}
        _sql(f"INSERT INTO conversations ({columns}) VALUES ({', '.join(f':{name}' for name in row)})", **values)
    for table in ("summaries", "agent_sessions", "grants"):
        if len(parts) > 1:
            # They mix the audiences. Without its summary, a history is again made of its turns.
            _sql(f"DELETE FROM {table} WHERE conversation = :key", key=key)
        elif person := min(parts):
            _sql(f"UPDATE {table} SET conversation = :new WHERE conversation = :key", new=f"{key}={person}", key=key)
    if parts == {latest} and latest:
        _sql("DELETE FROM conversations WHERE key = :key", key=key)


def _audience_of(turn: Any) -> str | None:
    if _is_person(turn.author):
        with suppress(*UNREADABLE):
            exchange = _value(_sql("SELECT exchange FROM turns WHERE id = :id", id=turn.id).scalar_one())
            return str(turn.author) if exchange["asked"][0]["route"].get("private") else ""
    return None


def _is_person(author: str) -> bool:
    return unquote(author).startswith("@")


def _dump(value: object) -> str:
    return json.dumps({"v": 1, "value": value}, separators=(",", ":"))


def _sql(statement: str, /, **parameters: object) -> CursorResult[Any]:
    return op.get_bind().execute(text(statement), parameters)
